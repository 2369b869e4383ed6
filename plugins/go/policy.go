// Package ebb is for writing an ebb scaling policy in Go.
//
// A policy is a main package that calls [Export] from an init function. Each call runs in a fresh instance with no
// network, files or environment, so keep what must last in [Decision.State].
package ebb

// A Policy decides how many pods a revision should have. A value lasts for one call.
type Policy interface {
	// Needs says what Decide needs to see.
	Needs() Needs
	// Decide decides, or says why it cannot, and the default policy then decides.
	// Calls come at irregular times, so measure time by [Observation.NowMs].
	Decide(Observation) (Decision, error)
}

var newPolicy func(*Parameters) Policy

// Export makes a policy the plugin that this program builds. The function reads the parameters.
// A value that is wrong, or a name that it does not read, is refused at apply.
func Export[P Policy](configure func(*Parameters) P) {
	newPolicy = func(parameters *Parameters) Policy { return configure(parameters) }
}

// Needs asks for at most 3600 seconds of load history, and at most 8 queries.
type Needs struct {
	HistorySeconds int
	Queries        []Query
}

// A Query is a Prometheus expression that yields one number, for one of the operator's endpoints.
type Query struct {
	Name       string
	Expression string
	Endpoint   string // "default" if empty.
}

// A Sample is the load during one second.
type Sample struct {
	Concurrency float64 // The average number of requests that were running or queued.
	Requests    float64 // The number that arrived.
}

// Pods counts a revision's pods.
type Pods struct {
	Ready     int
	Starting  int
	Desired   int  // The count that the host last asked for.
	StartupMs *int // How long the latest took to become ready.
}

// Bounds are the limits that the host puts on any count.
type Bounds struct {
	Min int
	Max *int
}

// An Observation is everything that a decision may depend on.
type Observation struct {
	NowMs int64 // Milliseconds since the Unix epoch.
	// One sample a second, oldest first. Shorter than asked for while the host has not watched for that long.
	History   []Sample
	InFlight  int
	Queued    int
	Pods      Pods
	Bounds    Bounds
	Reachable bool // False once no Route sends traffic to the revision.
	// By the query's name. One is missing before its first result, and while it fails.
	Metrics map[string]float64
	State   []byte // The State of the last decision.

	// Identity reads the revision's name, namespace, Service and labels.
	Identity func() Identity
	// Responses reads the times and statuses of the requests that ended in the last 1 to 300 seconds.
	// The host begins to measure when a policy first reads this. One call may ask for up to 8 different lengths.
	Responses func(seconds int) Responses
	// Usage reads the processor time and memory of each ready pod. The host begins to measure at the first read.
	Usage func() Usage
}

// NewObservation returns an idle revision at zero, about which every read finds nothing. For unit tests.
func NewObservation() Observation {
	return Observation{
		Reachable: true,
		Metrics:   map[string]float64{},
		Identity:  func() Identity { return Identity{} },
		Responses: func(int) Responses { return Responses{} },
		Usage:     func() Usage { return Usage{} },
	}
}

// A Decision says how many pods to run, and why.
type Decision struct {
	Pods     int
	Delegate *Horizontal // If set, it decides in place of Pods.
	Reason   string
	State    []byte // Passed to the next call for this revision. At most 64 KiB.
	Wake     Wake
}

// Horizontal is a Kubernetes HorizontalPodAutoscaler to hand the revision to.
type Horizontal struct {
	Metric string // "cpu", "memory", or the name of a per-pod custom metric.
	// Percent of the request for "cpu", MiB for "memory", otherwise the average for each pod.
	Target               *float64
	StabilizationSeconds *int
}

// Wake says when to be called next. The zero value is the next tick, in two seconds.
type Wake struct {
	idle, timed bool
	atMs        int64
}

// WakeIdle asks for no call until something happens.
func WakeIdle() Wake { return Wake{idle: true} }

// WakeAt asks for a call at a time like [Observation.NowMs].
func WakeAt(ms int64) Wake { return Wake{timed: true, atMs: ms} }
