module policy

go 1.25

require ebb.dev/ebb v0.0.0

require go.bytecodealliance.org/pkg v0.2.3 // indirect

replace ebb.dev/ebb => ../../plugins/go
