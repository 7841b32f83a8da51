package stored

import (
	"slices"
	"strings"
)

// The rocketmq block of BufferBridge MQ's files has the keys of both ends. Most begin with one of these prefixes.
const (
	BufferPrefix = "buffer_consumer_"
	TargetPrefix = "target_producer_"
)

// These keys of an end have a prefix in the block, and come in this order. The buffer's other keys follow as they are.
var (
	prefixedBufferKeys = []string{
		"topic", "address", "group", "await_duration", "batch_size", "invisible_duration", "tag_filter", "tls", "access_key", "secret_key_ref",
	}
	prefixedTargetKeys = []string{"topic", "address", "tls", "access_key", "secret_key_ref"}
)

// BlockKey returns the name that an end's key has in the rocketmq block. With no prefix, it returns the key itself.
func BlockKey(prefix, key string) string {
	switch {
	case prefix == "" || !slices.Contains(prefixedBufferKeys, key):
		return key
	case key == "address":
		return prefix + "access_point"
	default:
		return prefix + key
	}
}

// JoinBlock returns the rocketmq block that has the keys of two ends.
func JoinBlock(buffer, target Object) (block Object) {
	add := func(end Object, prefix string, keys []string) {
		for _, key := range keys {
			if value := end.Get(key); value != nil {
				block = append(block, Member{BlockKey(prefix, key), value})
			}
		}
	}
	add(buffer, BufferPrefix, prefixedBufferKeys)
	add(target, TargetPrefix, prefixedTargetKeys)
	for _, m := range buffer {
		if !slices.Contains(prefixedBufferKeys, m.Key) {
			block = append(block, m)
		}
	}
	return block
}

// SplitBlock undoes JoinBlock, but for the order of the keys.
func SplitBlock(block Object) (buffer, target Object) {
	for _, m := range block {
		key, isTarget := strings.CutPrefix(strings.Replace(m.Key, "access_point", "address", 1), TargetPrefix)
		if isTarget {
			target = append(target, Member{key, m.Value})
		} else {
			buffer = append(buffer, Member{strings.TrimPrefix(key, BufferPrefix), m.Value})
		}
	}
	return buffer, target
}
