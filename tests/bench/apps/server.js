// A small Node app for the scenario `standby`. It answers as sleeper.rs does to `?resumes=1`, but counts none.

const http = require("node:http");

let body;
process.on("SIGTERM", () => process.exit(0));
http
  .createServer((_, response) => response.end(body))
  .listen(8080, () => (body = `${process.env.HOSTNAME} ${Date.now()} 0\n`));
