// A scaling policy: enough pods for the recent peak of load, and some to spare.
package main

import (
	"fmt"
	"math"

	"ebb.dev/ebb"
)

type headroom struct {
	perPod float64
	spare  int
}

func configure(parameters *ebb.Parameters) headroom {
	return headroom{
		perPod: parameters.Number("per-pod", 10, 0.1, math.Inf(1)),
		spare:  parameters.Integer("spare", 1, 0, 100),
	}
}

func (headroom) Needs() ebb.Needs {
	return ebb.Needs{HistorySeconds: 30}
}

func (h headroom) Decide(observation ebb.Observation) (ebb.Decision, error) {
	peak := float64(observation.InFlight + observation.Queued)
	for _, sample := range observation.History {
		peak = max(peak, sample.Concurrency)
	}
	if peak == 0 {
		return ebb.Decision{Pods: 0, Reason: "no requests", Wake: ebb.WakeIdle()}, nil
	}
	pods := int(math.Ceil(peak/h.perPod)) + h.spare
	return ebb.Decision{Pods: pods, Reason: fmt.Sprintf("a peak of %.1f requests, and %d to spare", peak, h.spare)}, nil
}

func init() { ebb.Export(configure) }

// A plugin's main does not run.
func main() {}
