package doctor

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/redis/go-redis/v9"

	"github.com/bufferbridge/bufferbridge/internal/check"
)

// shard is the server that holds a key. In a cluster, the other servers make no difference to a scheduler.
type shard struct {
	redis.Cmdable
	address string
}

// shardOf finds the server that holds a key. Outside a cluster, that is the server at the given address.
func shardOf(ctx context.Context, client redis.UniversalClient, key, address string) (shard, error) {
	cluster, isCluster := client.(*redis.ClusterClient)
	if !isCluster {
		return shard{client, address}, nil
	}
	master, err := cluster.MasterForKey(ctx, key)
	if err != nil {
		return shard{address: address}, err
	}
	return shard{master, master.Options().Addr}, nil
}

// scratchKey returns an unused key with that prefix which is on the shard.
func (s shard) scratchKey(ctx context.Context, client redis.UniversalClient, prefix string) string {
	const tries = 100_000 // A shard has at least one of 16,384 slots.
	var key string
	for range tries {
		key = prefix + rand.Text()
		other, err := shardOf(ctx, client, key, s.address)
		if err != nil || other.address == s.address {
			break
		}
	}
	return key
}

// checkEviction asks with INFO, since managed services forbid CONFIG. All our keys expire, so the volatile
// policies evict them too. The argument loss says what an eviction would cause.
func checkEviction(ctx context.Context, r *check.Report, name string, server shard, loss string) {
	const unknownFix = "allow the user INFO, or see for yourself that maxmemory-policy is noeviction"
	ctx, cancel := context.WithTimeout(ctx, check.Timeout)
	defer cancel()
	info := server.InfoMap(ctx, "memory")
	policy, limit := info.Item("Memory", "maxmemory_policy"), info.Item("Memory", "maxmemory")
	switch {
	case info.Err() != nil:
		r.Skip(name, fmt.Sprintf("%s: %v", server.address, info.Err()), unknownFix)
	case policy == "":
		r.Skip(name, server.address+" does not tell its maxmemory-policy", unknownFix)
	case policy == "noeviction" || limit == "0":
		r.OK(name, "%s evicts no keys", server.address)
	default:
		r.Warn(name, fmt.Sprintf("%s has maxmemory-policy %s, so when its memory is full %s", server.address, policy, loss),
			"set maxmemory-policy to noeviction, or use a Redis that is not also a cache")
	}
}
