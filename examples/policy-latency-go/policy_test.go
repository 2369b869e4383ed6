package main

import (
	"testing"

	"ebb.dev/ebb"
)

var policy = configure(ebb.NewParameters(map[string]string{"p95": "500ms"}, nil))

func podsAfter(periods int, appMs float64) int {
	observation, decision := ebb.NewObservation(), ebb.Decision{}
	observation.History = []ebb.Sample{{Concurrency: 20}}
	observation.Responses = func(seconds int) ebb.Responses { return ebb.ResponsesOf(seconds, [2]float64{0, appMs}) }
	for range periods {
		observation.NowMs += 10_000
		decision, _ = policy.Decide(observation)
		observation.State = decision.State
	}
	return decision.Pods
}

func TestAddsPodsWhileResponsesAreSlowUpToALimit(t *testing.T) {
	if pods := [3]int{podsAfter(1, 900), podsAfter(99, 900), podsAfter(99, 100)}; pods != [3]int{13, 40, 1} {
		t.Errorf("the counts are %v", pods)
	}
}

func TestScalesFromAndToZero(t *testing.T) {
	observation := ebb.NewObservation()
	for queued := range 2 {
		observation.Queued = queued
		if decision, err := policy.Decide(observation); err != nil || decision.Pods != queued {
			t.Errorf("with %d queued it decides %+v, %v", queued, decision, err)
		}
	}
}
