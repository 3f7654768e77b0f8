# Stands in for yabeda-puma-plugin's exporter: one thread of the master, once the workers have booted.
Puma::Plugin.create do
  def start(launcher)
    launcher.events.on_booted do
      page = ->(_) { [200, { "Content-Type" => "text/plain; version=0.0.4" }, [Yabeda.page.join]] }
      server = Puma::Server.new(page, Puma::Events.null, min_threads: 0, max_threads: 1)
      server.add_tcp_listener("0.0.0.0", 9394)
      server.run
    end
  end
end
