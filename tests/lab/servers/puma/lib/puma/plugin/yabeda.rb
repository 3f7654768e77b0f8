# Stands in for yabeda-puma-plugin's collector.
Puma::Plugin.create do
  def start(launcher)
    raise "activate_control_app is missing" unless launcher.options[:control_url]

    Yabeda.options = launcher.options
  end
end
