# Holds a thread, as a call to a database does.
run lambda { |env|
  seconds = { "/" => 0.8, "/hang" => 600, "/healthz" => 0 }[env["PATH_INFO"]]
  sleep(seconds || 0)
  [seconds ? 200 : 404, { "Content-Length" => "2" }, ["ok"]]
}
