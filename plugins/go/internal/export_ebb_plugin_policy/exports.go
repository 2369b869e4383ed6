//go:build wasip1

// Package export_ebb_plugin_policy is what the generated bindings call. They fix its name.
package export_ebb_plugin_policy

import (
	wit "ebb.dev/ebb/internal/ebb_plugin_policy"
	types "go.bytecodealliance.org/pkg/wit/types"
)

// The package ebb sets these. It imports the bindings, so this one cannot import it.
var (
	Configure func(wit.Settings) types.Result[wit.Needs, []wit.Fault]
	Decide    func(wit.Observation) types.Result[wit.Decision, string]
)
