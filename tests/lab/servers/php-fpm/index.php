<?php
// Holds a worker, as a call to a database does.
usleep($_SERVER['REQUEST_URI'] === '/hang' ? 600_000_000 : 800_000);
echo 'ok';
