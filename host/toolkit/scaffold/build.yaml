# The input of `ebb plugin run`: a `request` of ebb/wit/build.wit, and the objects that are then observed.
request:
  image: example.com/hello
  build: {apiVersion: example.com/v1, kind: ImageBuild, spec: {repository: "https://example.com/hello.git"}}
observed:
  - {apiVersion: example.com/v1, kind: ImageBuild, status: {phase: Running, message: compiling}}
