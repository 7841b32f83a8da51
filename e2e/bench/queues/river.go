package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/riverdriver/riversqlite"
	"github.com/riverqueue/river/rivermigrate"
	_ "modernc.org/sqlite"
)

type post struct {
	Body string `json:"body"`
}

func (post) Kind() string { return "post" }

// runRiver inserts jobs that each POST a body to a URL, and then works on them until it is killed.
func runRiver(database, url string, jobs, workers int) error {
	if strings.HasPrefix(database, "postgres://") {
		pool, err := pgxpool.New(context.Background(), database)
		if err != nil {
			return err
		}
		return work(riverpgxv5.New(pool), url, jobs, workers)
	}
	// River's docs ask for one connection and a write-ahead log.
	db, err := sql.Open("sqlite", "file:"+database+"?_pragma=journal_mode(wal)&_pragma=synchronous(full)&_txlock=immediate")
	if err != nil {
		return err
	}
	db.SetMaxOpenConns(1)
	return work(riversqlite.New(db), url, jobs, workers)
}

func work[Tx any](driver riverdriver.Driver[Tx], url string, jobs, workers int) error {
	ctx := context.Background()
	migrator, err := rivermigrate.New(driver, nil)
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	caller := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workers, MaxConnsPerHost: 64}}
	kinds := river.NewWorkers()
	river.AddWorker(kinds, river.WorkFunc(func(ctx context.Context, job *river.Job[post]) error { return send(ctx, caller, url, job) }))
	client, err := river.NewClient(driver, &river.Config{
		Workers: kinds, Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: workers}},
		// The default of 100 ms would cap it at ten fetches a second.
		FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	batch := slices.Repeat([]river.InsertManyParams{{Args: post{strings.Repeat("x", bodyBytes)}}}, 1000)
	for range jobs / len(batch) {
		if _, err := client.InsertManyFast(ctx, batch); err != nil {
			return err
		}
	}
	if err := client.Start(ctx); err != nil {
		return err
	}
	<-client.Stopped()
	return nil
}

func send(ctx context.Context, caller *http.Client, url string, job *river.Job[post]) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(job.Args.Body))
	if err != nil {
		return err
	}
	request.Header.Set("Idempotency-Key", fmt.Sprint(job.ID))
	response, err := caller.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("the answer is %s", response.Status)
	}
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
