// Greets $TARGET. `ebb new NAME --lang javascript` copies this example, and adds the WIT files that it needs.

import { getEnvironment } from "wasi:cli/environment@0.2.10";

// The top level runs once, during the build. So the environment is read in the handler.
function handle(request) {
  const { pathname, search } = new URL(request.url);
  console.log(`asked for ${pathname}${search}`);
  const target = new Map(getEnvironment()).get("TARGET") ?? "World";
  return new Response(`Hello ${target}!\n`);
}

addEventListener("fetch", (event) => event.respondWith(handle(event.request)));
