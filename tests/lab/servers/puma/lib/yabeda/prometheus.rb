# Stands in for the yabeda gems, which Debian and conda-forge lack. Like yabeda-puma-plugin 0.9, it turns
# the control app's figures into gauges with each worker's index.
require "json"
require "socket"

module Yabeda
  NAMES = %w[backlog running pool_capacity max_threads busy_threads requests_count].freeze

  class << self
    attr_accessor :options

    def configure! = @configured = true
    def already_configured? = @configured

    def page
      return [] unless already_configured?

      all = stats
      workers = all.fetch("worker_status") { [{ "index" => 0, "last_status" => all }] }
      NAMES.product(workers).filter_map do |name, worker|
        value = worker["last_status"][name]
        "puma_#{name}{index=\"#{worker['index']}\"} #{value}\n" if value
      end
    end

    private

    def stats
      UNIXSocket.open(options[:control_url].delete_prefix("unix://")) do |control|
        control.write("GET /stats?token=#{options[:control_auth_token]} HTTP/1.0\r\n\r\n")
        JSON.parse(control.read.split("\r\n\r\n").last)
      end
    end
  end
end
