// A scaling policy: learns how many requests a pod can take at once while the 95th percentile keeps its target.
package main

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"ebb.dev/ebb"
)

// The seconds between two adjustments, and over which the responses and the load are averaged.
const period = 10

type latency struct {
	aimMs      float64       // The target, less a margin.
	hold       time.Duration // How long pods stay after the load that needed them.
	mostPerPod float64
}

func configure(parameters *ebb.Parameters) latency {
	p95 := parameters.Duration("p95", 500*time.Millisecond)
	margin := parameters.Number("margin", 0.05, 0, 0.9)
	hold := parameters.Duration("hold", 30*time.Second)
	if hold < 10*time.Second || hold > time.Hour {
		parameters.Refuse("hold", "must be from 10s to 1h")
	}
	return latency{p95.Seconds() * 1000 * (1 - margin), hold, cmp.Or(float64(parameters.ContainerConcurrency), math.Inf(1))}
}

func (l latency) Needs() ebb.Needs {
	return ebb.Needs{HistorySeconds: int(l.hold.Seconds())}
}

func (l latency) Decide(observation ebb.Observation) (ebb.Decision, error) {
	perPod, adjustedMs, peak := 0.0, int64(0), 0.0
	if _, err := fmt.Sscanf(string(observation.State), "1 %g %d", &perPod, &adjustedMs); err != nil {
		perPod, adjustedMs = 2, 0
	}
	span := min(max(len(observation.History), 1), period)
	for end := span; end <= len(observation.History); end++ {
		sum := 0.0
		for _, sample := range observation.History[end-span : end] {
			sum += sample.Concurrency
		}
		peak = max(peak, sum/float64(span))
	}
	p95Ms, isKnown := observation.Responses(period).Total.PercentileMs(95)
	if isKnown && observation.NowMs-adjustedMs >= period*1000 {
		adjustedMs = observation.NowMs
		if p95Ms > l.aimMs {
			perPod *= 0.8
		} else if perPod < peak {
			perPod *= 1.05
		}
	}
	// The lower limit bounds the cost of an app that is too slow however many pods it has.
	perPod = min(max(perPod, 0.5), l.mostPerPod)
	state := fmt.Appendf(nil, "1 %g %d", perPod, adjustedMs)
	if peak == 0 && observation.InFlight+observation.Queued == 0 {
		return ebb.Decision{Pods: 0, Reason: "no requests", State: state, Wake: ebb.WakeIdle()}, nil
	}
	seen := "not known yet"
	if isKnown {
		seen = fmt.Sprintf("%.0f ms", math.Ceil(p95Ms))
	}
	reason := fmt.Sprintf("p95 is %s; a peak of %.0f requests, %.2f for each pod", seen, math.Ceil(peak), perPod)
	return ebb.Decision{Pods: max(int(math.Ceil(peak/perPod)), 1), Reason: reason, State: state}, nil
}

func init() { ebb.Export(configure) }

// A plugin's main does not run.
func main() {}
