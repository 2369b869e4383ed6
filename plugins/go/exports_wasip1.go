// Joins the policy to the bindings that ebb generates from the world `autoscaler`.

package ebb

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	wit "ebb.dev/ebb/internal/ebb_plugin_policy"
	exports "ebb.dev/ebb/internal/export_ebb_plugin_policy"
	_ "ebb.dev/ebb/internal/wit_exports"
	types "go.bytecodealliance.org/pkg/wit/types"
)

func init() {
	exports.Configure, exports.Decide = configure, decide
}

func configure(settings wit.Settings) types.Result[wit.Needs, []wit.Fault] {
	defer explainPanic()
	policy, parameters := configured(settings)
	if faults := parameters.Faults(); len(faults) > 0 {
		return types.Err[wit.Needs](each(faults, func(fault Fault) wit.Fault {
			return wit.Fault{Key: fault.Key, Message: valid(fault.Message)}
		}))
	}
	needs := policy.Needs()
	return types.Ok[wit.Needs, []wit.Fault](wit.Needs{
		HistorySeconds: whole("HistorySeconds", needs.HistorySeconds),
		Queries: each(needs.Queries, func(query Query) wit.Query {
			return wit.Query{Name: query.Name, Endpoint: cmp.Or(query.Endpoint, "default"), Expression: query.Expression}
		}),
	})
}

func decide(observation wit.Observation) types.Result[wit.Decision, string] {
	defer explainPanic()
	policy, _ := configured(observation.Settings)
	decision, err := policy.Decide(toObservation(observation))
	if err != nil {
		return types.Err[wit.Decision](valid(err.Error()))
	}
	return types.Ok[wit.Decision, string](fromDecision(decision))
}

func configured(settings wit.Settings) (Policy, *Parameters) {
	if newPolicy == nil {
		panic("there is no policy; call ebb.Export from an init function, since main does not run")
	}
	parameters := NewParameters(toMap(settings.Parameters), toMap(settings.Configuration))
	parameters.ContainerConcurrency = int(settings.ContainerConcurrency)
	return newPolicy(parameters), parameters
}

// explainPanic ends with a line that names a panic and its place, which the host quotes.
func explainPanic() {
	cause := recover()
	if cause == nil {
		return
	}
	// Built with -trimpath, the policy's files have paths that begin with its module's.
	callers, module, place := make([]uintptr, 32), "", ""
	if build, ok := debug.ReadBuildInfo(); ok {
		module = build.Main.Path
	}
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers)])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if file, isOwn := strings.CutPrefix(frame.File, module+"/"); isOwn {
			fmt.Fprintf(os.Stderr, "  in %s at %s:%d\n", frame.Function, file, frame.Line)
			place = cmp.Or(place, fmt.Sprintf(" at %s:%d", file, frame.Line))
		}
	}
	fmt.Fprintf(os.Stderr, "panic: %s%s\n", strings.ReplaceAll(fmt.Sprint(cause), "\n", " "), place)
	os.Exit(1)
}

func toObservation(given wit.Observation) Observation {
	return Observation{
		NowMs: int64(given.NowMs),
		History: each(given.History, func(sample wit.Sample) Sample {
			return Sample{float64(sample.Concurrency), float64(sample.Requests)}
		}),
		InFlight: int(given.InFlight),
		Queued:   int(given.Queued),
		Pods: Pods{
			Ready:     int(given.Pods.Ready),
			Starting:  int(given.Pods.Starting),
			Desired:   int(given.Pods.Desired),
			StartupMs: toPointer[int](given.Pods.StartupMs),
		},
		Bounds:    Bounds{Min: int(given.Bounds.Min), Max: toPointer[int](given.Bounds.Max)},
		Reachable: given.Reachable,
		Metrics:   toMap(given.Metrics),
		State:     given.State,
		Identity:  readIdentity,
		Responses: readResponses,
		Usage:     readUsage,
	}
}

func fromDecision(given Decision) wit.Decision {
	decision := wit.Decision{Reason: valid(given.Reason), State: given.State, Wake: wit.MakeWakeTick()}
	if to := given.Delegate; to == nil {
		decision.Scale = wit.MakeScalePods(whole("Pods", given.Pods))
	} else {
		horizontal := wit.Horizontal{Metric: to.Metric}
		if to.Target != nil {
			horizontal.Target = types.Some(*to.Target)
		}
		if to.StabilizationSeconds != nil {
			horizontal.StabilizationSeconds = types.Some(whole("StabilizationSeconds", *to.StabilizationSeconds))
		}
		decision.Scale = wit.MakeScaleDelegate(horizontal)
	}
	if given.Wake.idle {
		decision.Wake = wit.MakeWakeIdle()
	} else if given.Wake.timed {
		decision.Wake = wit.MakeWakeAt(uint64(max(given.Wake.atMs, 0)))
	}
	return decision
}

// whole keeps -1 from becoming four billion.
func whole(name string, number int) uint32 {
	if number < 0 {
		panic(fmt.Sprintf("%s must be a whole number of at least 0, not %d", name, number))
	}
	return uint32(min(number, math.MaxUint32))
}

// valid mends text, since WIT's strings must be UTF-8 and Go's need not be.
func valid(text string) string {
	return strings.ToValidUTF8(text, "\uFFFD")
}

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for index, item := range items {
		converted[index] = convert(item)
	}
	return converted
}

func toMap[V any](pairs []types.Tuple2[string, V]) map[string]V {
	entries := make(map[string]V, len(pairs))
	for _, pair := range pairs {
		entries[pair.F0] = pair.F1
	}
	return entries
}

func toPointer[To int | int64 | float64, From uint32 | uint64 | float64](option types.Option[From]) *To {
	if option.IsNone() {
		return nil
	}
	value := To(option.Some())
	return &value
}
