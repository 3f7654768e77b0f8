<?php
// Holds a worker, as a call to a database does.
$millis = ['/' => 800, '/hang' => 600_000, '/healthz' => 0][$_SERVER['REQUEST_URI']] ?? null;
usleep(1000 * ($millis ?? 0));
http_response_code($millis === null ? 404 : 200);
echo 'ok';
