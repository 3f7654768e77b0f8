// A healthy service that never blocks, with requests that are slow for harmless reasons.
//   COLD_SECONDS     for this long after the start, / takes 2 s in place of 45 ms
//   METRICS_STATUS   the status with which /metrics answers
const { createHash } = require("node:crypto");
const http = require("node:http");
const { setTimeout: sleep } = require("node:timers/promises");

const { COLD_SECONDS = 0, METRICS_STATUS = 404 } = process.env;
const WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";

async function trickle(response, type, seconds) {
  response.setHeader("Content-Type", type);
  for (let second = 0; second < seconds; second++) {
    response.write("data: more\n\n");
    await sleep(1000);
  }
}

const routes = new Map([
  ["/", () => sleep(process.uptime() < Number(COLD_SECONDS) ? 2000 : 45)],
  ["/healthz", () => {}],
  ["/metrics", (response) => response.writeHead(Number(METRICS_STATUS))],
  ["/report", () => sleep(10_000)],
  ["/poll", () => sleep(15_000)],
  ["/download", (response) => trickle(response, "application/octet-stream", 15)],
  ["/events", (response) => trickle(response, "text/event-stream", 30)],
]);

const server = http.createServer(async (request, response) => {
  await (routes.get(request.url) ?? (() => response.writeHead(404)))(response);
  response.end();
});
server.on("upgrade", (request, socket) => {
  const key = request.headers["sec-websocket-key"];
  const accept = createHash("sha1").update(`${key}${WEBSOCKET_GUID}`).digest("base64");
  const headers = `Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Accept: ${accept}`;
  socket.write(`HTTP/1.1 101 Switching Protocols\r\n${headers}\r\n\r\n`);
  socket.on("error", () => {}).on("end", () => socket.end()).resume();
});
server.listen(8080);
process.on("SIGTERM", () => server.close());
