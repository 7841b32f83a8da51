package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

const (
	posters   = 16
	storeRate = `{id: 1, start: "00:00", end: "24:00", rate: 2000}`
)

// storeTrial has clients post without a pause. Each repeats a message, with its idempotency key, until that is confirmed.
// Every second client's messages are one group.
type storeTrial struct {
	*rig.Site
	t        *testing.T
	endpoint *testenv.Endpoint

	stop    context.CancelFunc
	posting sync.WaitGroup
	// confirmed has the ids of each client's messages.
	confirmed [posters][]string
	accepted  atomic.Int64
	// wrong counts the answers that are neither 202 nor 503.
	wrong atomic.Int64
}

func newStoreTrial(t *testing.T, s *rig.Site, lines ...string) *storeTrial {
	t.Helper()
	s.Binary = rig.Full(t)
	trial := &storeTrial{Site: s, t: t, endpoint: testenv.StartEndpoint(t)}
	s.SaveStore(trial.endpoint.URL("in"), storeRate, lines...)
	return trial
}

func (s *storeTrial) post() {
	ctx, stop := context.WithCancel(s.t.Context())
	s.stop = stop
	for client := range posters {
		s.posting.Go(func() {
			for ctx.Err() == nil {
				key := fmt.Sprint(client, " ", len(s.confirmed[client]))
				headers := []string{"Idempotency-Key", key, "Bufferbridge-Properties", fmt.Sprint("tenant=", client/4), "Bufferbridge-Group", fmt.Sprint(client)}
				switch answer := s.Call(http.MethodPost, "", key+" "+strings.Repeat("x", 1000), headers[:4+2*(client%2)]...); answer.Status {
				case http.StatusAccepted:
					s.confirmed[client] = append(s.confirmed[client], answer.ID)
					s.accepted.Add(1)
				case 0, http.StatusServiceUnavailable:
				default:
					s.wrong.Add(1)
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
}

// awaitFlow waits until more messages have been accepted, and more have arrived.
func (s *storeTrial) awaitFlow(more int) {
	s.t.Helper()
	accepted, arrived := s.accepted.Load(), s.endpoint.Count(s.t, "in")
	testenv.Eventually(s.t, "messages flow", func() bool {
		return s.accepted.Load() >= accepted+int64(more) && s.endpoint.Count(s.t, "in") >= arrived+more
	})
}

// judge checks that each confirmed message has arrived, was stored once, and kept its place in its group.
func (s *storeTrial) judge(mostDuplicates int) {
	s.t.Helper()
	s.stop()
	s.posting.Wait()
	s.Await("the buffer is empty", func(s status.Scheduler) bool { return s.Backlog.Known != nil && s.Backlog.Messages == 0 })
	var (
		ids        = make(map[[2]int]string)
		next       [posters]int
		duplicates int
	)
	for _, m := range s.endpoint.Read(s.t, "in") {
		var client, n int
		_, err := fmt.Sscan(string(m.Body), &client, &n)
		require.NoError(s.t, err)
		id := m.Properties["bufferbridge_source_id"]
		if first, seen := ids[[2]int{client, n}]; seen {
			require.Equal(s.t, first, id, "a repeated POST was stored twice")
			duplicates++
			continue
		}
		ids[[2]int{client, n}] = id
		if m.Group != "" {
			require.Equal(s.t, next[client], n, "out of order in group %d", client)
			next[client]++
		}
	}
	for client, confirmed := range s.confirmed {
		for n, id := range confirmed {
			require.Equal(s.t, id, ids[[2]int{client, n}], "a confirmed message was lost")
		}
	}
	require.Zero(s.t, s.wrong.Load(), "a fault of ours must get 503")
	judged.Add(s.accepted.Load())
	rig.Record(s.t, rig.Figure{
		Measure: fmt.Sprint("duplicates among ", s.accepted.Load(), " confirmed, with none lost"), Value: fmt.Sprint(duplicates),
		Target: fmt.Sprint("at most ", mostDuplicates), Met: duplicates <= mostDuplicates,
	})
}

// unackedAtOnce is the most messages that a lane can have sent and not acknowledged.
const unackedAtOnce = 1024

func TestRunKilledOnTheStore(t *testing.T) {
	t.Parallel()
	kills := map[bool]int{false: 3, true: 100}[*full]
	random := rand.New(rand.NewPCG(*seed, 0))
	s := newStoreTrial(t, rig.NewOfflineSite(t), "scheduler_interval_seconds: 1") // A lane that keeps dying waits that long.
	s.post()
	for i := range kills {
		process := s.Launch(s.Embedding())
		if i%5 != 4 { // Every fifth is killed while it starts.
			s.awaitFlow(1)
		}
		time.Sleep(time.Duration(random.IntN(1000)) * time.Millisecond)
		process.Kill()
	}
	s.Serving()
	s.awaitFlow(100)
	s.judge(kills * unackedAtOnce)
}

func TestTheStoresDiskFillsUp(t *testing.T) {
	t.Parallel()
	disk := testenv.SmallDisk(t, 256)
	site := rig.NewOfflineSite(t)
	site.Env = []string{"BUFFERBRIDGE_DATA_DIR=" + filepath.Join(disk, "data")}
	s := newStoreTrial(t, site)
	s.Serving()
	s.post()
	s.awaitFlow(100)

	// While the endpoint is down, a backlog builds. Another program then takes every byte that is left.
	s.endpoint.Kill()
	backlog := s.accepted.Load() + 3000
	testenv.Eventually(t, "there is a backlog", func() bool { return s.accepted.Load() > backlog })
	filler := filepath.Join(disk, "filler")
	require.NoError(t, os.Mkdir(filler, 0o700))
	for _, name := range []string{"all", "the reserve too"} {
		require.ErrorIs(t, os.WriteFile(filepath.Join(filler, name), make([]byte, 256<<20), 0o600), syscall.ENOSPC)
		require.Equal(t, "full", s.Call(http.MethodPost, "", "refused").Code)
	}
	s.endpoint.Start(t)
	testenv.Eventually(t, "the backlog has left, though the disk is full", func() bool {
		return s.endpoint.Count(t, "in") >= int(s.accepted.Load())
	})

	require.NoError(t, os.RemoveAll(filler))
	s.awaitFlow(100)
	s.judge(0)
}

// newPostgresTrial starts an ingress and three workers.
func newPostgresTrial(t *testing.T, lines ...string) (*storeTrial, *testenv.Postgres, []*rig.Process) {
	t.Helper()
	t.Parallel()
	site, postgres := rig.NewSite(t), testenv.StartPostgres(t)
	site.UsePostgres(postgres.URL)
	s := newStoreTrial(t, site, append(lines, "lanes: 3")...)
	workers := []*rig.Process{s.Worker(), s.Worker(), s.Worker()}
	s.Start("ingress")
	s.Do("apply")
	s.post()
	s.awaitFlow(500)
	return s, postgres, workers
}

// busiest returns a worker that has a lane.
func (s *storeTrial) busiest(workers []*rig.Process) *rig.Process {
	lanes := s.Await("its lanes run", func(s status.Scheduler) bool { return len(s.Lanes) > 0 && s.Lanes[0].Worker != "" }).Lanes
	for _, worker := range workers {
		if strings.HasPrefix(lanes[0].Worker, fmt.Sprint(worker.PID, "@")) {
			return worker
		}
	}
	s.t.Fatalf("no worker is %s", lanes[0].Worker)
	return nil
}

func TestPostgresRestarted(t *testing.T) {
	s, postgres, _ := newPostgresTrial(t)
	for _, down := range []time.Duration{0, 3 * time.Second, 20 * time.Second} {
		postgres.Crash()
		time.Sleep(down)
		postgres.Start(t)
		s.awaitFlow(500)
	}
	s.judge(3 * unackedAtOnce)
}

func TestWorkerKilledOnPostgres(t *testing.T) {
	s, _, workers := newPostgresTrial(t)
	s.busiest(workers).Kill()
	s.awaitFlow(3000)
	s.judge(3 * unackedAtOnce)
}

// Each key is that of four clients, which post up to twice its rate.
func TestWorkerKilledUnderPerKey(t *testing.T) {
	const rate = 100
	s, _, workers := newPostgresTrial(t, fmt.Sprintf("per_key: {field: property.tenant, rate: %d, max_in_flight: 8}", rate))
	s.busiest(workers).Kill()
	s.awaitFlow(1500)
	s.judge(3 * unackedAtOnce)

	arrivals := make(map[string][]time.Time)
	for _, m := range s.endpoint.Read(t, "in") {
		arrivals[m.Properties["tenant"]] = append(arrivals[m.Properties["tenant"]], m.Arrived)
	}
	busiest := 0
	for _, times := range arrivals {
		slices.SortFunc(times, time.Time.Compare)
		busiest = max(busiest, judge.Busiest(times, time.Second))
		require.LessOrEqual(t, judge.Busiest(times, time.Second/2), rate) // A busy endpoint notes some arrivals late.
	}
	rig.Record(t, rig.Figure{Measure: fmt.Sprint("the most of one key in a second, under a rate of ", rate), Value: fmt.Sprint(busiest)})
}

func TestWorkerFrozenOnPostgres(t *testing.T) {
	s, _, workers := newPostgresTrial(t)
	for range map[bool]int{false: 1, true: 5}[*full] {
		frozen := s.busiest(workers)
		frozen.Signal(syscall.SIGSTOP)
		time.Sleep(15 * time.Second)
		s.awaitFlow(500)
		frozen.Signal(syscall.SIGCONT)
		s.awaitFlow(3000)
	}
	s.judge(3 * unackedAtOnce)
}
