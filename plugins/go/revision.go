package ebb

import (
	"math"
	"slices"
)

// Identity says which revision is being scaled.
type Identity struct {
	Name      string
	Namespace string
	Service   string // Empty if the revision's Configuration belongs to no Service.
	Labels    map[string]string
}

// A Bucket holds requests whose times are all within 4% of Ms.
type Bucket struct {
	Ms    float64
	Count int
}

// A Distribution says how long some requests took.
type Distribution struct {
	Buckets []Bucket // Shortest first. None is empty.
	MeanMs  float64  // Exact; 0 if there are no requests.
}

// DistributionOf returns the distribution of these times. For unit tests.
func DistributionOf(timesMs ...float64) (d Distribution) {
	for _, ms := range slices.Sorted(slices.Values(timesMs)) {
		if len(d.Buckets) == 0 || d.Buckets[len(d.Buckets)-1].Ms != ms {
			d.Buckets = append(d.Buckets, Bucket{Ms: ms})
		}
		d.Buckets[len(d.Buckets)-1].Count++
		d.MeanMs += ms
	}
	d.MeanMs /= float64(max(len(timesMs), 1))
	return d
}

// Count returns the number of requests.
func (d Distribution) Count() (count int) {
	for _, bucket := range d.Buckets {
		count += bucket.Count
	}
	return count
}

// PercentileMs returns the time that this percentage of the requests did not exceed, or false if there were none.
func (d Distribution) PercentileMs(percent float64) (float64, bool) {
	rank, seen := math.Ceil(float64(d.Count())*percent/100), 0
	for _, bucket := range d.Buckets {
		if seen += bucket.Count; float64(seen) >= rank {
			return bucket.Ms, true
		}
	}
	return 0, false
}

// Statuses counts requests by the class of their status, whether the app or the proxy gave it.
type Statuses struct {
	Informational int
	Success       int
	Redirection   int
	ClientError   int
	ServerError   int
	Abandoned     int // The client left before there was a status.
}

// Responses describes the requests that have ended lately.
type Responses struct {
	// The time that this covers. Less than was asked for while the host has not measured for that long.
	Seconds int
	// The wait for a pod, which is 0 for a request that found a free one.
	Queue Distribution
	// From a request's leaving the queue to the end of its response. One that reached no pod is left out.
	App Distribution
	// The two together, for each request.
	Total    Distribution
	Statuses Statuses
}

// ResponsesOf returns successful requests, each with its milliseconds in the queue and in the app. For unit tests.
func ResponsesOf(seconds int, timesMs ...[2]float64) Responses {
	var queue, app, total []float64
	for _, ms := range timesMs {
		queue, app, total = append(queue, ms[0]), append(app, ms[1]), append(total, ms[0]+ms[1])
	}
	return Responses{
		Seconds:  seconds,
		Queue:    DistributionOf(queue...),
		App:      DistributionOf(app...),
		Total:    DistributionOf(total...),
		Statuses: Statuses{Success: len(timesMs)},
	}
}

// PodUsage is what the app's containers in one ready pod use.
type PodUsage struct {
	Name        string
	CPUCores    float64 // Averaged over the time between two measurements.
	MemoryBytes int64   // The working set.
	AgeMs       int     // How long ago this was measured.
}

// Usage is what the app's containers in each pod reserve, and what they use.
type Usage struct {
	Pods               []PodUsage // A pod is missing until it has been measured.
	CPURequestCores    *float64
	MemoryRequestBytes *int64
}
