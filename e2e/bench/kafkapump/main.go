// Kafkapump is the benchmarks' baseline for Kafka: franz-go alone, with its defaults, which wait for all replicas.
package main

import (
	"context"
	"log"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: kafkapump ADDRESS BUFFER GROUP TARGET")
	}
	address, buffer, group, target := os.Args[1], os.Args[2], os.Args[3], os.Args[4]
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.ConsumeTopics(buffer), kgo.ConsumerGroup(group), kgo.AutoCommitMarks(),
		kgo.DefaultProduceTopic(target), kgo.RequiredAcks(kgo.AllISRAcks()))
	if err != nil {
		log.Fatal(err)
	}
	for ctx := context.Background(); ; {
		client.PollFetches(ctx).EachRecord(func(r *kgo.Record) {
			client.Produce(ctx, &kgo.Record{Key: r.Key, Value: r.Value, Headers: r.Headers, Timestamp: r.Timestamp}, func(_ *kgo.Record, err error) {
				if err != nil {
					log.Fatal(err)
				}
				client.MarkCommitRecords(r)
			})
		})
	}
}
