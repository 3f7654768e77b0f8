// Answers HTTP/1 and HTTP/2 on one port with the peer's address and the request's headers.
// At SIGTERM it stops listening, and asks its callers to leave.
const sessions = new Set();
let isStopping = false;

function answer(request, response) {
  if (isStopping && request.httpVersionMajor === 1) response.setHeader("Connection", "close");
  const body = JSON.stringify({ peer: request.socket.remoteAddress, headers: request.headers });
  setTimeout(() => response.end(body), 50);
}

const http1 = require("node:http").createServer({ keepAliveTimeout: 60_000 }, answer);
const http2 = require("node:http2").createServer(answer);
http2.on("session", (session) => sessions.add(session));

const listener = require("node:net").createServer((socket) => {
  socket.on("error", () => {}).once("readable", () => {
    const start = socket.read();
    if (!start) return socket.destroy();
    socket.unshift(start);
    (start.toString().startsWith("PRI") ? http2 : http1).emit("connection", socket);
  });
});
listener.listen(8080, "0.0.0.0");

process.on("SIGTERM", () => {
  isStopping = true;
  listener.close();
  sessions.forEach((session) => session.close());
  setTimeout(() => process.exit(), 2000);
});
