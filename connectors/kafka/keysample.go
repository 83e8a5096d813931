package kafka

import (
	"hash/crc32"
	"hash/fnv"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// keySample holds some keys of each partition of a topic.
type keySample map[int32]map[string]bool

// add returns how many different keys the message's partition has shown.
func (s keySample) add(m *kgo.Record) int {
	if m.Key != nil {
		if s[m.Partition] == nil {
			s[m.Partition] = map[string]bool{}
		}
		s[m.Partition][string(m.Key)] = true
	}
	return len(s[m.Partition])
}

// partitioners are the defaults of Kafka's Java client, of librdkafka, and of Sarama.
var partitioners = []kgo.PartitionerHasher{
	func(key []byte, partitions int) int {
		return kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: key}, partitions)
	},
	func(key []byte, partitions int) int { return int(crc32.ChecksumIEEE(key) % uint32(partitions)) },
	kgo.SaramaCompatHasher(func(key []byte) uint32 {
		hash := fnv.New32a()
		_, _ = hash.Write(key) // A hash never fails.
		return hash.Sum32()
	}),
}

// showsGrowth reports whether the keys were written while the topic had fewer partitions.
// If no known partitioner has placed them, only a key in two partitions shows that.
func (s keySample) showsGrowth(partitions int) bool {
	for _, partitioner := range partitioners {
		if fewest, explained := s.fewestPartitions(partitioner, partitions); explained {
			return fewest < partitions
		}
	}
	seen := map[string]bool{}
	for _, keys := range s {
		for key := range keys {
			if seen[key] {
				return true
			}
			seen[key] = true
		}
	}
	return false
}

// fitsWithoutGrowth reports whether some known partitioner would put every key where it is today.
func (s keySample) fitsWithoutGrowth(partitions int) bool {
	return slices.ContainsFunc(partitioners, func(partitioner kgo.PartitionerHasher) bool {
		fewest, _ := s.fewestPartitions(partitioner, partitions)
		return fewest == partitions
	})
}

// fewestPartitions returns a size that the topic must once have been down to, for
// the partitioner to put each key where it is. It fails if there is none for some key.
func (s keySample) fewestPartitions(partitioner kgo.PartitionerHasher, partitions int) (fewest int, explained bool) {
	fewest = partitions
	for number, keys := range s {
		for key := range keys {
			size := partitions
			for ; partitioner([]byte(key), size) != int(number); size-- {
				if size-1 <= int(number) {
					return 0, false
				}
			}
			fewest = min(fewest, size)
		}
	}
	return fewest, true
}
