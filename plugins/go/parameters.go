package ebb

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	prefix        = "autoscaling.ebb.dev/"
	knativePrefix = "autoscaling.knative.dev/"
)

// A Fault is a setting that the policy refuses.
type Fault struct {
	Key     string
	Message string
}

// Parameters holds a policy's parameters, by their names without a prefix.
//
// The value of NAME is the annotation autoscaling.ebb.dev/NAME, or else autoscaling.knative.dev/NAME, or else the key
// NAME in the configuration of the policy's Plugin. A reader gives its fallback for a value that is unset or wrong, and
// in the second case records a fault.
type Parameters struct {
	ContainerConcurrency int // The most requests that one pod takes at once; 0 for no limit.

	annotations, configuration map[string]string
	read                       []string
	faults                     []Fault
}

// NewParameters is for unit tests: NewParameters(map[string]string{"spare": "2"}, nil).
func NewParameters(annotations, configuration map[string]string) *Parameters {
	p := &Parameters{annotations: map[string]string{}, configuration: configuration}
	for key, text := range annotations {
		if !strings.Contains(key, "/") {
			key = prefix + key
		}
		p.annotations[key] = text
	}
	return p
}

// Text reads any text.
func (p *Parameters) Text(name, fallback string) string {
	return Parse(p, name, fallback, func(text string) (string, bool) { return text, true }, "text")
}

// Number reads a number from low to high. For no limit, give math.Inf(-1) or math.Inf(1).
func (p *Parameters) Number(name string, fallback, low, high float64) float64 {
	return Parse(p, name, fallback, func(text string) (float64, bool) {
		number, err := strconv.ParseFloat(text, 64)
		// Go also reads "inf", "0x1p4" and "1_000".
		isDecimal := strings.Trim(text, "0123456789+-.eE") == ""
		return number, err == nil && isDecimal && low <= number && number <= high
	}, "a number"+words(low, high, math.Inf(-1), math.Inf(1)))
}

// Integer reads a whole number from low to high. For no limit, give math.MinInt or math.MaxInt.
func (p *Parameters) Integer(name string, fallback, low, high int) int {
	return Parse(p, name, fallback, func(text string) (int, bool) {
		number, err := strconv.Atoi(text)
		return number, err == nil && low <= number && number <= high
	}, "a whole number"+words(low, high, math.MinInt, math.MaxInt))
}

// Duration reads a duration such as 90s or 1h30m.
func (p *Parameters) Duration(name string, fallback time.Duration) time.Duration {
	return Parse(p, name, fallback, func(text string) (time.Duration, bool) {
		duration, err := time.ParseDuration(text)
		return duration, err == nil && duration >= 0
	}, "a duration such as 90s or 1h30m")
}

// Parse reads a value with a parser that returns false for one that is not what expected describes.
func Parse[T any](p *Parameters, name string, fallback T, parser func(string) (T, bool), expected string) T {
	p.read = append(p.read, name)
	_, text, isSet := p.find(name)
	if !isSet {
		return fallback
	}
	text = strings.TrimSpace(text)
	value, ok := parser(text)
	if !ok {
		p.Refuse(name, fmt.Sprintf(`must be %s, not "%.64s"`, expected, text))
		return fallback
	}
	return value
}

// Refuse records a fault, such as that a parameter is missing or contradicts another.
func (p *Parameters) Refuse(name, message string) {
	key, _, _ := p.find(name)
	p.faults = append(p.faults, Fault{key, message})
}

// Faults returns each wrong value, and each name that was not read.
func (p *Parameters) Faults() []Fault {
	faults, message := slices.Clone(p.faults), "is not a parameter of this policy"
	if len(p.read) > 0 {
		message += ", which has " + strings.Join(p.read, ", ")
	}
	for _, key := range slices.Sorted(maps.Keys(p.annotations)) {
		name, isOurs := strings.CutPrefix(key, prefix)
		// The host gives a twin under Knative's prefix to each name that its fallback policy reads.
		_, hasTwin := p.annotations[knativePrefix+name]
		if isOurs && !hasTwin && !slices.Contains(p.read, name) {
			faults = append(faults, Fault{key, message})
		}
	}
	return faults
}

func (p *Parameters) find(name string) (key, text string, isSet bool) {
	for _, key := range []string{prefix + name, knativePrefix + name} {
		if text, isSet := p.annotations[key]; isSet {
			return key, text, true
		}
	}
	if text, isSet := p.configuration[name]; isSet {
		return name, text, true
	}
	return prefix + name, "", false
}

func words[N int | float64](low, high, noLow, noHigh N) string {
	var sides []string
	if low != noLow {
		sides = append(sides, " of at least "+strconv.FormatFloat(float64(low), 'f', -1, 64))
	}
	if high != noHigh {
		sides = append(sides, " of at most "+strconv.FormatFloat(float64(high), 'f', -1, 64))
	}
	return strings.Join(sides, " and")
}
