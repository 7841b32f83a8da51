package bench

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// fillKafkaWith returns a pipe whose buffer has n records in 4 partitions.
func fillKafkaWith(b *testing.B, n int, body func(i int) string) rig.Pipe {
	const atOnce = 10_000
	k := testenv.Kafka(b)
	p := rig.NewPipe(b, k, false)
	for first := 0; first < n; first += atOnce {
		var records []*kgo.Record
		for i := first; i < min(first+atOnce, n); i++ {
			records = append(records, &kgo.Record{Topic: p.Buffer, Partition: int32(i % 4), Value: []byte(body(i))})
		}
		k.Produce(b, records...)
	}
	return p
}

// addAPI saves a scheduler that reads a Kafka buffer from its start, in no order.
func (s *site) addAPI(p rig.Pipe, target, limit, topLevel string) {
	name := fmt.Sprint(s.Name, "_", len(s.names))
	s.names = append(s.names, name)
	s.Write("conf/"+name+".yml", fmt.Sprintf("source: {%s, topic: %s, group: %s, ordering: none}\ntarget: {type: http, %s}\ndead_letter_topic: %s\ntime_windows: [%s]\n%s",
		p.From.Keys(), p.Buffer, p.From.Group(s.b, false), target, p.From.Topic(s.b, false), rig.AllDay("redis", limit), topLevel))
}

func (s *site) startAPIWorker() *rig.Process {
	s.apply()
	return s.Worker("--allow-http", "127.0.0.1")
}

const ourTemplate = `path: "/contacts/{body.id}", query: {notify: body.notify}, header_values: {X-Tenant: body.tenant},
  json: {name: body.name, note: body.note, source: "'bridge'"}`

const bentoTemplate = `
http: {enabled: false}
logger: {level: "OFF"}
input:
  kafka_franz: {seed_brokers: [%q], topics: [%q], consumer_group: %q}
pipeline:
  processors:
    - mapping: |
        meta path = "/contacts/" + this.id.escape_url_query() + "?notify=" + this.notify.string()
        meta tenant = this.tenant
        root = {"name": this.name, "note": this.note, "source": "bridge"}
output:
  http_client:
    url: '%s${! metadata("path") }'
    headers: {Content-Type: application/json, X-Tenant: '${! metadata("tenant") }'}
    max_in_flight: %d
`

func BenchmarkTemplatedRequests(b *testing.B) {
	filler := ""
	for len(filler) < kib-100 {
		filler += rand.Text()
	}
	p := fillKafkaWith(b, 2*httpBacklog, func(i int) string {
		return fmt.Sprintf(`{"id":"c-%d","tenant":"t%d","notify":true,"name":"Name %[1]d","note":%[3]q}`, i, i%100, filler)
	})
	ours := func(template string) func(string) *rig.Process {
		return func(url string) *rig.Process {
			s := newSite(b)
			s.addAPI(p, fmt.Sprintf("url: %q, max_in_flight: %d, %s", url, httpConcurrency, template), setHigh, "")
			return s.startAPIWorker()
		}
	}
	theirs := func(url string) *rig.Process {
		s, k := rig.NewOfflineSite(b), testenv.Kafka(b)
		s.Write("bento.yml", fmt.Sprintf(bentoTemplate, k.Address, p.Buffer, k.Group(b, false), url, httpConcurrency))
		return s.Launch(s.Command(b.Context(), testenv.Need(b, "TEST_BENTO"), "-c", "bento.yml"))
	}
	var plain, templated, bento speed
	for range 3 {
		plain.drainToHTTP(b, ours(""))
		templated.drainToHTTP(b, ours(ourTemplate))
		bento.drainToHTTP(b, theirs)
	}
	plain.report(b, "BufferBridge, the body as it is")
	templated.report(b, "BufferBridge, with a template")
	bento.report(b, "Bento, with the same template")
	ratio(b, "templated ÷ plain", templated.rate()/plain.rate(), "≥", 0.9)
	ratio(b, "templated ÷ Bento", templated.rate()/bento.rate(), "≥", 1.5)
}

func prompt(i, maxTokens int) string {
	return fmt.Sprintf(`{"model":"m","max_tokens":%d,"messages":[{"role":"user","content":"prompt %d"}]}`, maxTokens, i)
}

func startModel(b *testing.B, m *testenv.Model) (target string) {
	endpoint := testenv.StartEndpoint(b)
	endpoint.Follow(m.Script)
	return fmt.Sprintf("url: %q", endpoint.URL("chat"))
}

// between returns a time for each prompt, spread evenly over a range.
func between(least, most time.Duration) func(string) time.Duration {
	return func(prompt string) time.Duration {
		return least + (most-least)*time.Duration(crc32.ChecksumIEEE([]byte(prompt))%1000)/1000
	}
}

// Two workers run two lanes of each scheduler. The share is three periods, over the time from the first request to the one
// that needs a fourth. So a burst at the start of a period gains nothing.
func BenchmarkVendorLimits(b *testing.B) {
	const (
		requests, tokens, periods = 600, 80_000, 3
		configured                = `limits_store: {store: redis}
limits: [{limit: 600, period: 1m}, {name: tokens, limit: 80000, period: 1m, cost: body.max_tokens, actual: response.body.usage.total_tokens}]`
	)
	s := newSite(b)
	cases := []struct {
		name           string
		meanTokens     int
		target, limits string
		model          *testenv.Model
	}{
		{name: "tokens are tighter", meanTokens: 400, limits: configured},
		{name: "requests are tighter", meanTokens: 50, limits: configured},
		{name: "requests are tighter, with only rate_limit_headers", meanTokens: 50, target: ", rate_limit_headers: openai"},
	}
	for i, c := range cases {
		cases[i].model = &testenv.Model{Requests: requests, Tokens: tokens, Period: time.Minute, Takes: between(100*time.Millisecond, time.Second)}
		p := fillKafkaWith(b, 4000, func(i int) string { return prompt(i, 4+i*7919%(2*c.meanTokens)) })
		s.addAPI(p, startModel(b, cases[i].model)+c.target, "rate: 50", "lanes: 2\n"+c.limits)
	}
	s.startAPIWorker()
	s.startAPIWorker()
	time.Sleep(periods*time.Minute + 40*time.Second)

	for _, c := range cases {
		calls, throttled := c.model.Calls()
		share, used := 0.0, 0
		for n, call := range calls {
			used += call.Tokens
			if n >= periods*requests || used > periods*tokens {
				share = periods / call.At.Sub(calls[0].At).Minutes()
				break
			}
		}
		figure := rig.Figure{Measure: c.name, Value: fmt.Sprintf("%.1f%% of the limit; %d of %d throttled", 100*share, throttled, len(calls)+throttled)}
		if c.limits != "" { // A header does not tell how much room a reset brings.
			figure.Target, figure.Met = "≥ 95%; < 0.1%", share >= 0.95 && throttled*1000 < len(calls)
		}
		rig.Record(b, figure)
	}
}

func BenchmarkSlowAnswers(b *testing.B) {
	const messages, rate = 700, 5
	s, model := newSite(b), &testenv.Model{Requests: 1e6, Tokens: 1e9, Period: time.Second, Takes: between(5*time.Second, 90*time.Second)}
	p := fillKafkaWith(b, messages, func(i int) string { return prompt(i, 100) })
	s.addAPI(p, startModel(b, model)+", timeout: 5m, max_in_flight: 450", fmt.Sprint("rate: ", rate), "reply_topic: "+p.Target)
	s.startAPIWorker()
	time.Sleep(messages/rate*time.Second + 70*time.Second)
	p.AwaitArrivals(messages)

	calls, _ := model.Calls()
	var sends []time.Time
	for _, call := range calls {
		sends = append(sends, call.At)
	}
	answers := make(map[string]bool)
	for _, reply := range p.Arrived() {
		answers[string(reply.Body)] = true
	}
	share := judge.Rate(sends, 0) / rate
	rig.Record(b, rig.Figure{
		Measure: "answers of 5 to 90 s at 5 a second",
		Value:   fmt.Sprintf("%.1f%% of the rate; %d repeats; %d of %d answers kept", 100*share, len(calls)-messages, len(answers), messages),
		Target:  "≥ 98%; none; all", Met: share >= 0.98 && len(calls) == messages && len(answers) == messages,
	})
}

// Each request takes 20 ms, and max_in_flight has its default.
func BenchmarkBatches(b *testing.B) {
	const backlog, singles = 300_000, 10_000
	oneBadIn100 := func(i int) string { return fmt.Sprintf(`{"n":%d,"bad":%t}`, i, i/4%100 == 57) }
	start := func(p rig.Pipe, vendor *testenv.Bulk, batch string) (*site, *rig.Process) {
		s, server := newSite(b), httptest.NewServer(vendor)
		b.Cleanup(server.Close)
		s.addAPI(p, fmt.Sprintf("url: %q, %s", server.URL, batch), setHigh, "")
		return s, s.startAPIWorker()
	}
	p, repeats := fillKafkaWith(b, backlog, oneBadIn100), 0
	run := func(into *speed, messages int, refusesWhole bool, batch string) {
		vendor := &testenv.Bulk{Takes: 20 * time.Millisecond, RefusesWhole: refusesWhole}
		_, worker := start(p, vendor, batch)
		into.drain(b, messages, func() int { return vendor.Counts().Taken }, worker)
		repeats += vendor.Counts().Repeats
	}
	var single, byItem, whole speed
	for range 3 {
		run(&single, singles, false, `response: {success_if: "true"}`)
		run(&byItem, backlog, false, "batch: {items: response.body.items}")
		run(&whole, 3*singles, true, "batch: {}")
	}
	single.report(b, "single requests, 1 in 100 bad")
	byItem.report(b, "batches with a result for each item")
	whole.report(b, "batches that are refused whole")
	ratio(b, "batches with items ÷ single requests", byItem.rate()/single.rate(), "≥", 10)
	note(b, "batches refused whole ÷ single requests", "%.1f×", whole.rate()/single.rate())
	rig.Record(b, rig.Figure{Measure: "confirmed items that were repeated", Value: fmt.Sprint(repeats), Target: "0", Met: repeats == 0})

	vendor := &testenv.Bulk{Takes: 20 * time.Millisecond, RefusesWhole: true}
	oneBad := fillKafkaWith(b, 100, func(i int) string { return fmt.Sprintf(`{"n":%d,"bad":%t}`, i, i == 99) })
	s, _ := start(oneBad, vendor, "batch: {max_wait: 2s}")
	s.AwaitOf(s.names[0], "the bad one is dead", func(s status.Scheduler) bool { return s.Counts.DeadLettered == 1 && s.Counts.Forwarded == 99 })
	counts := vendor.Counts()
	require.Zero(b, counts.Repeats)
	rig.Record(b, rig.Figure{Measure: "requests to find one bad item of 100", Value: fmt.Sprint(counts.Requests), Target: "≤ 15", Met: counts.Requests <= 15})
}
