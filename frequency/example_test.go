package frequency_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/bufferbridge/bufferbridge/frequency"
)

func Example() {
	limiter, err := frequency.New(frequency.Config{
		Resource:     "login",
		RecordFields: []string{"device"},
		Rules: []frequency.Rule{
			{Name: "burst", Code: 1001, Threshold: 2, Period: frequency.Sliding(10 * time.Second), Fields: []string{"uid", "ip"}},
			{Name: "daily", Code: 1002, Threshold: 100, Period: frequency.Day, Fields: []string{"uid"}},
		},
	}, frequency.Options{})
	if err != nil {
		log.Fatal(err)
	}

	start := time.Date(2027, time.January, 4, 9, 0, 0, 0, time.UTC)
	for i, device := range []string{"phone", "laptop", "tablet"} {
		result, err := limiter.Check(context.Background(), frequency.RecordWithDetail, frequency.Event{
			Fields: map[string]string{"uid": "42", "ip": "10.0.0.1", "device": device},
			Time:   start.Add(time.Duration(i) * time.Second), // Leave it out for now.
		})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(device, "allowed:", result.Allowed)
		for _, hit := range result.Hits {
			fmt.Printf("%s (code %d): %d per %s, free at %s\n", hit.Name, hit.Code, hit.Threshold, hit.Period, hit.FreesAt.Format(time.TimeOnly))
			for _, event := range hit.Events {
				fmt.Println(" ", event.Time.UTC().Format(time.TimeOnly), event.Fields["device"])
			}
		}
	}
	// Output:
	// phone allowed: true
	// laptop allowed: true
	// tablet allowed: false
	// burst (code 1001): 2 per 10s, free at 09:00:10
	//   09:00:01 laptop
	//   09:00:00 phone
}

// An event with an ID can be checked again, as when a job is retried, and counts once.
func ExampleLimiter_CheckAll() {
	limiter, err := frequency.New(frequency.Config{
		Resource: "sms", Rules: []frequency.Rule{{Threshold: 1, Period: frequency.Sliding(time.Hour), Fields: []string{"phone"}}},
	}, frequency.Options{})
	if err != nil {
		log.Fatal(err)
	}
	to := map[string]string{"phone": "555-0100"}
	results, err := limiter.CheckAll(context.Background(), frequency.Record, []frequency.Event{
		{ID: "job-1", Fields: to}, {ID: "job-1", Fields: to}, {ID: "job-2", Fields: to},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range results {
		fmt.Println("allowed:", result.Allowed, "repeated:", result.Repeated)
	}
	// Output:
	// allowed: true repeated: false
	// allowed: true repeated: true
	// allowed: false repeated: false
}

// The client has the pool and its waits. For Redis Cluster, pass one from redis.NewClusterClient.
func ExampleInRedis() {
	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379", PoolSize: 50, PoolTimeout: 10 * time.Millisecond})
	defer client.Close()
	limiter, err := frequency.New(frequency.Config{
		Resource: "login", Rules: []frequency.Rule{{Threshold: 4, Period: frequency.Sliding(10 * time.Second), Fields: []string{"uid"}}},
	}, frequency.Options{Store: frequency.InRedis(client, "myapp:", 50*time.Millisecond)})
	if err == nil {
		_, err = limiter.Check(context.Background(), frequency.Record, frequency.Event{Fields: map[string]string{"uid": "42"}})
	}
	fmt.Println(err)
}
