package main

import (
	"testing"

	"ebb.dev/ebb"
)

func TestCoversThePeakWithPodsToSpare(t *testing.T) {
	policy := configure(ebb.NewParameters(map[string]string{"per-pod": "5", "spare": "2"}, nil))
	for peak, pods := range map[float64]int{11: 5, 0: 0} {
		observation := ebb.NewObservation()
		observation.History = []ebb.Sample{{Concurrency: peak}, {Concurrency: 0}}
		if decision, err := policy.Decide(observation); err != nil || decision.Pods != pods {
			t.Errorf("a peak of %v needs %d pods, not %+v, %v", peak, pods, decision, err)
		}
	}
}

func TestRefusesAWrongValueAndATypo(t *testing.T) {
	parameters := ebb.NewParameters(map[string]string{"per-pod": "0", "spar": "2"}, nil)
	configure(parameters)
	faults := parameters.Faults()
	if len(faults) != 2 || faults[0].Key != "autoscaling.ebb.dev/per-pod" || faults[1].Key != "autoscaling.ebb.dev/spar" {
		t.Errorf("the faults are %v", faults)
	}
}
