package bench

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
	"github.com/bufferbridge/bufferbridge/workflows"
)

const (
	connections = 64
	postFor     = 8 * time.Second
	nowhere     = "http://127.0.0.1:1/"
)

var (
	kibBody = strings.Repeat("x", kib)
	kibItem = fmt.Sprintf(`{"body": %q}`, kibBody)
)

// postRate returns how many POSTs a second succeed. Each connection has one in flight. The requests are written by hand,
// so that the client takes little of the server's CPU.
func postRate(b *testing.B, address string) float64 {
	u, err := url.Parse(address)
	require.NoError(b, err)
	request := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", u.Path, rig.Token, kib, kibBody)
	var (
		confirmed atomic.Int64
		clients   errgroup.Group
		began     = time.Now()
	)
	for range connections {
		conn, err := net.Dial("tcp", u.Host)
		require.NoError(b, err)
		defer conn.Close()
		clients.Go(func() error {
			for answers := bufio.NewReader(conn); time.Since(began) < postFor; confirmed.Add(1) {
				_, _ = conn.Write(request) // Reading then fails too.
				response, err := http.ReadResponse(answers, nil)
				if err != nil {
					return err
				}
				text, _ := io.ReadAll(response.Body)
				_ = response.Body.Close()
				if response.StatusCode/100 != 2 {
					return fmt.Errorf("%s: %s", response.Status, text)
				}
			}
			return nil
		})
	}
	require.NoError(b, clients.Wait())
	return float64(confirmed.Load()) / time.Since(began).Seconds()
}

func recordRatio(b *testing.B, measure string, ours, theirs, least float64) {
	rig.Record(b, rig.Figure{
		Measure: measure, Value: fmt.Sprintf("%.0f against %.0f msg/s: %.2fx", ours, theirs, ours/theirs),
		Target: fmt.Sprintf("at least %gx", least), Met: ours >= least*theirs,
	})
}

// Its output is down, so it only stores, as a closed scheduler does.
const bentoBuffer = `
http: {enabled: false}
logger: {level: "OFF"}
input: {http_server: {address: %q, path: /post}}
buffer: {sqlite: {path: bento.db}}
output: {http_client: {url: %q, max_in_flight: 1, retry_period: 1m}}
`

func BenchmarkIngress(b *testing.B) {
	ours := func(postgres bool) float64 {
		s := storeSite(b, postgres)
		s.SaveStore(startCounter(b).url, rig.Never)
		defer s.Serving().Kill()
		s.Await("it has started", rig.Prepared)
		return postRate(b, s.MessagesURL())
	}
	onSQLite := ours(false)
	rig.Record(b, rig.Figure{Measure: "synced POSTs on PostgreSQL", Value: fmt.Sprintf("%.0f msg/s", ours(true))})

	s := rig.NewOfflineSite(b)
	s.Write("bento.yml", fmt.Sprintf(bentoBuffer, s.Ingress, nowhere))
	bento := s.Launch(s.Command(b.Context(), testenv.Need(b, "TEST_BENTO"), "-c", "bento.yml"))
	testenv.Eventually(b, "Bento listens", func() bool { return testenv.Listening(s.Ingress) })
	recordRatio(b, "synced POSTs on SQLite, against Bento's unsynced ones", onSQLite, postRate(b, "http://"+s.Ingress+"/post"), 1)
	bento.Kill()

	queues, address := testenv.Need(b, "TEST_QUEUES"), testenv.FreeAddress(b)
	_, port, _ := net.SplitHostPort(address)
	defer s.Launch(s.Command(b.Context(), queues, "jetstream", s.Path("nats"), port)).Kill()
	testenv.Eventually(b, "JetStream listens", func() bool { return testenv.Listening(address) })
	jetStream, err := strconv.ParseFloat(s.Must(queues, "publish", port, strconv.Itoa(connections), fmt.Sprint(postFor.Seconds())), 64)
	require.NoError(b, err)
	recordRatio(b, "the same, against JetStream with sync_interval: always", onSQLite, jetStream, 3)
}

func storeSite(b *testing.B, postgres bool) *rig.Site {
	s := rig.NewOfflineSite(b)
	s.Binary = rig.Full(b)
	s.StoreKeys = ", max_bytes: 20GiB"
	if postgres {
		s.UsePostgres(testenv.PostgresDatabase(b))
	}
	return s
}

var databases = map[bool]string{false: "SQLite", true: "PostgreSQL"}

// counter is an endpoint that keeps only the times of its requests.
type counter struct {
	url string

	mu      sync.Mutex
	arrived []time.Time
}

func startCounter(b *testing.B) *counter {
	c := new(counter)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.arrived = append(c.arrived, time.Now())
	}))
	b.Cleanup(server.Close)
	c.url = server.URL
	return c
}

// await returns the times of the first n requests since the last call.
func (c *counter) await(b *testing.B, n int) []time.Time {
	for deadline := time.Now().Add(5 * time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		c.mu.Lock()
		arrived := c.arrived
		if len(arrived) >= n {
			c.arrived = nil
		}
		c.mu.Unlock()
		if len(arrived) >= n {
			return arrived[:n]
		}
	}
	b.Fatalf("gave up waiting for %d requests", n)
	return nil
}

const sentEach = 100_000

// rate measures until a backlog of sentEach has left, or for 12 seconds if that takes longer.
func (c *counter) rate(b *testing.B) float64 {
	c.await(b, 1)
	for end := time.Now().Add(12 * time.Second); time.Now().Before(end) && c.count() < sentEach*9/10; {
		time.Sleep(50 * time.Millisecond)
	}
	return result{appended: c.await(b, c.count())}.rate()
}

func (c *counter) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.arrived)
}

func BenchmarkStoreToHTTP(b *testing.B) {
	ours := func(postgres bool) float64 {
		s, endpoint := storeSite(b, postgres), startCounter(b)
		s.SaveStore(endpoint.url, rig.Always)
		defer s.Serving("--paused").Kill()
		s.PostBatches(sentEach, kibItem)
		s.Await("it is paused", rig.In(workflows.StatePaused))
		s.Do("resume", s.Name)
		return endpoint.rate(b)
	}
	river := func(postgres bool, workers int) float64 {
		s, endpoint := rig.NewOfflineSite(b), startCounter(b)
		database := s.Path("river.db")
		if postgres {
			database = testenv.PostgresDatabase(b)
		}
		defer s.Launch(s.Command(b.Context(), testenv.Need(b, "TEST_QUEUES"), "river", database, endpoint.url, fmt.Sprint(sentEach), fmt.Sprint(workers))).Kill()
		return endpoint.rate(b)
	}
	for _, postgres := range []bool{false, true} {
		var our, fewWorkers, manyWorkers []float64
		for range 3 {
			our = append(our, ours(postgres))
			fewWorkers = append(fewWorkers, river(postgres, 100))
			manyWorkers = append(manyWorkers, river(postgres, 2000))
		}
		best := max(judge.Quantile(fewWorkers, 0.5), judge.Quantile(manyWorkers, 0.5))
		recordRatio(b, "on "+databases[postgres]+", against River with 100 or 2,000 workers", judge.Quantile(our, 0.5), best, 2)
	}
}

// On PostgreSQL the ingress is a process of its own, as it is in production.
func BenchmarkPostToEndpoint(b *testing.B) {
	for postgres, most := range map[bool]time.Duration{false: 20 * time.Millisecond, true: 50 * time.Millisecond} {
		s, endpoint := storeSite(b, postgres), startCounter(b)
		s.SaveStore(endpoint.url, rig.Always)
		if postgres {
			s.Start("ingress").AwaitLog("serving the ingress")
		}
		process := s.Serving("--ingress-address", map[bool]string{false: s.Ingress, true: "127.0.0.1:0"}[postgres])
		s.Post(kibBody)
		endpoint.await(b, 1)
		var delays []time.Duration
		for i := range 500 {
			time.Sleep(time.Duration(i%23) * time.Millisecond) // Out of step with any poll.
			began := time.Now()
			s.Post(kibBody)
			delays = append(delays, endpoint.await(b, 1)[0].Sub(began))
		}
		process.Kill()
		p50, p99 := judge.Quantile(delays, 0.5), judge.Quantile(delays, 0.99)
		rig.Record(b, rig.Figure{
			Measure: "idle and open, on " + databases[postgres], Value: fmt.Sprintf("p50 %.1f ms, p99 %.1f ms", p50.Seconds()*1e3, p99.Seconds()*1e3),
			Target: fmt.Sprint("p99 under ", most), Met: p99 < most,
		})
	}
}

// BenchmarkTenMillionWaiting needs 13 GB of disk.
func BenchmarkTenMillionWaiting(b *testing.B) {
	for _, postgres := range []bool{false, true} {
		b.Run(databases[postgres], func(b *testing.B) { tenMillionWaiting(b, storeSite(b, postgres)) })
	}
}

func tenMillionWaiting(b *testing.B, s *rig.Site) {
	type figures struct {
		posts, sends, megabytes float64
		restart                 time.Duration
	}
	measure := func(more int) (f figures) {
		endpoint := startCounter(b)
		s.SaveStore(endpoint.url, rig.Always)
		filling := s.Serving("--paused")
		s.PostBatches(more, kibItem)
		syscall.Sync()
		f.posts = postRate(b, s.MessagesURL())
		s.Await("it is paused", rig.In(workflows.StatePaused))
		s.Do("resume", s.Name)
		f.sends = endpoint.rate(b)
		f.megabytes = float64(filling.Usage().PeakMemory) / 1e6
		filling.Kill()

		time.Sleep(time.Second)
		endpoint.await(b, 0)
		began := time.Now()
		restarted := s.Launch(s.Embedding())
		f.restart = endpoint.await(b, 1)[0].Sub(began)
		restarted.Stop(syscall.SIGTERM)
		return f
	}
	few, many := measure(1_000_000), measure(9_000_000+sentEach)
	recordRatio(b, "POSTs, 10 million against 1 million", many.posts, few.posts, 0.8)
	recordRatio(b, "sends, 10 million against 1 million", many.sends, few.sends, 0.8)
	rig.Record(b, rig.Figure{
		Measure: "peak memory", Value: fmt.Sprintf("%.0f against %.0f MB", many.megabytes, few.megabytes),
		Target: "under 100 MB more", Met: many.megabytes-few.megabytes < 100,
	})
	rig.Record(b, rig.Figure{
		Measure: "from a start after kill -9 to the first send", Value: fmt.Sprintf("%.1f against %.1f s", many.restart.Seconds(), few.restart.Seconds()),
		Target: "5 s", Met: many.restart <= 5*time.Second,
	})
}
