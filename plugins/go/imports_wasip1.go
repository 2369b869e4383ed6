// Reads about the revision from the host.

package ebb

import wit "ebb.dev/ebb/internal/ebb_plugin_revision"

func readIdentity() Identity {
	read := wit.ReadIdentity()
	return Identity{read.Name, read.Namespace, read.Service.SomeOr(""), toMap(read.Labels)}
}

func readResponses(seconds int) Responses {
	read := wit.ReadResponses(whole("seconds", seconds))
	return Responses{
		Seconds: int(read.Seconds),
		Queue:   toDistribution(read.Queue),
		App:     toDistribution(read.App),
		Total:   toDistribution(read.Total),
		Statuses: Statuses{
			Informational: int(read.Statuses.Informational),
			Success:       int(read.Statuses.Success),
			Redirection:   int(read.Statuses.Redirection),
			ClientError:   int(read.Statuses.ClientError),
			ServerError:   int(read.Statuses.ServerError),
			Abandoned:     int(read.Statuses.Abandoned),
		},
	}
}

func toDistribution(read wit.Distribution) Distribution {
	buckets := each(read.Buckets, func(bucket wit.Bucket) Bucket { return Bucket{float64(bucket.Ms), int(bucket.Count)} })
	return Distribution{buckets, read.MeanMs}
}

func readUsage() Usage {
	read := wit.ReadUsage()
	return Usage{
		Pods: each(read.Pods, func(pod wit.PodUsage) PodUsage {
			return PodUsage{pod.Name, pod.CpuCores, int64(pod.MemoryBytes), int(pod.AgeMs)}
		}),
		CPURequestCores:    toPointer[float64](read.CpuRequestCores),
		MemoryRequestBytes: toPointer[int64](read.MemoryRequestBytes),
	}
}
