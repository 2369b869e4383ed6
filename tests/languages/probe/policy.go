package main

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"ebb.dev/ebb"
)

type probe string

var garbage []byte

func (probe) Needs() ebb.Needs { return ebb.Needs{} }

func (action probe) Decide(observation ebb.Observation) (ebb.Decision, error) {
	fmt.Println("hello from the policy")
	switch action {
	case "fail":
		panic("out of luck")
	case "refuse":
		return ebb.Decision{}, errors.New("not today")
	case "random":
		return ebb.Decision{Pods: 1, Reason: fmt.Sprint(rand.Float64())}, nil
	case "delegate":
		target, seconds := 70.0, 60
		to := &ebb.Horizontal{Metric: "cpu", Target: &target, StabilizationSeconds: &seconds}
		return ebb.Decision{Delegate: to, Reason: "handed over", Wake: ebb.WakeAt(observation.NowMs + 5000)}, nil
	}
	// The host allocates in the plugin for each read, which must work while the garbage collector runs.
	for range 200 {
		garbage = make([]byte, 64<<10)
		observation.Identity()
	}
	identity, responses, usage := observation.Identity(), observation.Responses(60), observation.Usage()
	reason := fmt.Sprintf("%s %s %s %d %d %d %d", identity.Name, identity.Service, identity.Labels["team"],
		responses.Statuses.ServerError, responses.Total.Count(), usage.Pods[0].MemoryBytes, *usage.MemoryRequestBytes)
	return ebb.Decision{Pods: int(observation.Metrics["jobs"]), Reason: reason, State: observation.State}, nil
}

func init() {
	ebb.Export(func(parameters *ebb.Parameters) probe { return probe(parameters.Text("do", "")) })
}

func main() {}
