// Blocks the event loop for 200 ms a request, as a synchronous call does.
const http = require("node:http");

const neverSet = new Int32Array(new SharedArrayBuffer(4));

const server = http.createServer((request, response) => {
  if (request.url === "/") {
    Atomics.wait(neverSet, 0, 0, 200);
  } else if (request.url !== "/healthz") {
    response.statusCode = 404;
  }
  response.end("ok");
});
server.listen(8080);
process.on("SIGTERM", () => server.close());
