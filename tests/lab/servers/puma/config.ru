# Holds a thread, as a call to a database does.
run lambda { |env|
  sleep(env["PATH_INFO"] == "/hang" ? 600 : 0.8)
  [200, { "Content-Length" => "2" }, ["ok"]]
}
