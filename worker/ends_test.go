package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/backlog"
	"github.com/bufferbridge/bufferbridge/internal/check"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/keys"
	"github.com/bufferbridge/bufferbridge/internal/plugin"
)

type boxOptions struct {
	Path string `json:"path"`
}

func (o boxOptions) Validate() error {
	if o.Path == "/" {
		return errors.New("name a path below the root")
	}
	return nil
}

// No test connects to these ends. They are only read.
const (
	kafkaBuffer = `{"type": "kafka", "address": "127.0.0.1:9092", "topic": "buffer", "group": "bridge"}`
	kafkaTarget = `{"type": "kafka", "address": "127.0.0.1:9092", "topic": "orders"}`
	inbox       = `{"type": "inbox", "options": {"path": "in"}}`
	outbox      = `{"type": "outbox", "options": {"path": "out"}}`
)

func boxRegistry(t *testing.T, source Source[boxOptions], target Target[boxOptions]) plugin.Registry {
	t.Helper()
	source.Open = openNoSource
	target.Open = openNoSink
	registry, err := newRegistry([]Plugin{SourceType("inbox", source), TargetType("outbox", target)})
	require.NoError(t, err)
	return registry
}

// parseEnds reads a scheduler with those ends. More top-level keys may follow the target.
func parseEnds(registry plugin.Registry, source, target string) (*config.Scheduler, keys.Problems) {
	const window = `{"id": 1, "start": "00:00", "end": "24:00", "enable": true, "rate_limiter_type": "local", "rate_limiter_config": {"rate": 1}}`
	text := fmt.Sprintf(`{"time_windows": [%s], "source": %s, "target": %s}`, window, source, target)
	return config.ParseJSON([]byte(text), "nightly", "UTC", registry.Catalog())
}

func TestAnEndTypeNeedsAFreeName(t *testing.T) {
	source := func(name string) Plugin { return SourceType(name, Source[boxOptions]{Open: openNoSource}) }
	target := func(name string) Plugin { return TargetType(name, Target[boxOptions]{Open: openNoSink}) }
	for name, c := range map[string]struct {
		plugins []Plugin
		want    string
	}{
		"a source type named kafka":    {[]Plugin{source("kafka")}, `"kafka": that name is taken`},
		"a target type named kafka":    {[]Plugin{target("kafka")}, `"kafka": that name is taken`},
		"two source types of one name": {[]Plugin{source("box"), target("box"), source("box")}, `"box": that name is taken`},
		"two target types of one name": {[]Plugin{target("box"), target("box")}, `"box": that name is taken`},
		"a capital letter":             {[]Plugin{source("Box")}, "lower-case letters"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := newRegistry(c.plugins)
			require.ErrorContains(t, err, c.want)
		})
	}

	t.Run("one name for a source type and a target type", func(t *testing.T) {
		registry, err := newRegistry([]Plugin{source("box"), target("box")})
		require.NoError(t, err)
		s, problems := parseEnds(registry, `{"type": "box"}`, `{"type": "box"}`)
		require.Empty(t, problems)
		sourceClient, targetClient, err := newClients(t, registry).For(s)
		require.NoError(t, err)
		_, err = sourceClient.NewSource(t.Context(), driver.Lane{Config: s}, nil)
		require.ErrorIs(t, err, errNoSource)
		_, err = targetClient.NewSink(t.Context(), driver.Lane{Config: s}, nil)
		require.ErrorIs(t, err, errNoSink)
	})
}

func TestAConfigPairsAPluginEndWithABuiltInOne(t *testing.T) {
	registry := boxRegistry(t, Source[boxOptions]{}, Target[boxOptions]{})
	for name, c := range map[string]struct {
		source, target string
		// options are the stored ones of the buffer and of the target.
		options [2]string
	}{
		"a plug-in buffer":     {inbox, kafkaTarget, [2]string{`{"path":"in"}`, ""}},
		"a plug-in target":     {kafkaBuffer, outbox, [2]string{"", `{"path":"out"}`}},
		"both":                 {inbox, outbox, [2]string{`{"path":"in"}`, `{"path":"out"}`}},
		"no options are given": {`{"type": "inbox"}`, kafkaTarget, [2]string{`{}`, ""}},
	} {
		t.Run(name, func(t *testing.T) {
			s, problems := parseEnds(registry, c.source, c.target)
			require.Empty(t, problems.Errors())
			require.Equal(t, c.options, [2]string{string(s.Source.Keys.Get("options")), string(s.Target.Keys.Get("options"))})

			text, err := json.Marshal(s)
			require.NoError(t, err)
			var decoded config.Scheduler // as a worker gets it from Temporal
			require.NoError(t, json.Unmarshal(text, &decoded))
			require.NoError(t, registry.Catalog().CheckKeys(&decoded))
			require.Equal(t, s, &decoded)

			sentBack, problems := config.ParseJSON(text, s.Name, "", registry.Catalog())
			require.Empty(t, problems.Errors())
			require.Equal(t, s, sentBack)
		})
	}
}

func TestAConfigThatMisusesAPluginEndIsRefused(t *testing.T) {
	registry := boxRegistry(t, Source[boxOptions]{}, Target[boxOptions]{})
	for name, c := range map[string]struct{ source, target, key, want string }{
		"an unknown source option":      {`{"type": "inbox", "options": {"paht": "in"}}`, kafkaTarget, "source.options", `unknown field "paht"`},
		"an unknown target option":      {kafkaBuffer, `{"type": "outbox", "options": {"paht": "out"}}`, "target.options", `unknown field "paht"`},
		"options that Validate refuses": {`{"type": "inbox", "options": {"path": "/"}}`, kafkaTarget, "source.options", "below the root"},
		"a key of a built-in type":      {`{"type": "inbox", "topic": "buffer"}`, kafkaTarget, "source.topic", "unknown key"},
		"options on a built-in type":    {inbox, `{"options": {}, ` + kafkaTarget[1:], "target.options", "unknown key"},
		"a source type as a target":     {kafkaBuffer, inbox, "target.type", "outbox"},
		"a target type as a source":     {outbox, kafkaTarget, "source.type", "inbox"},
		"a dead-letter topic":           {inbox, kafkaTarget + `, "dead_letter_topic": "dead"`, "dead_letter_topic", "has no topics"},
	} {
		t.Run(name, func(t *testing.T) {
			s, problems := parseEnds(registry, c.source, c.target)
			require.Nil(t, s)
			require.Len(t, problems.Errors(), 1, problems.String())
			require.Equal(t, c.key, problems.Errors()[0].Key)
			require.Contains(t, problems.Errors()[0].Message, c.want)
		})
	}
}

func TestABuiltInBufferKeepsItsDeadLetterTopicWithAPluginTarget(t *testing.T) {
	registry := boxRegistry(t, Source[boxOptions]{}, Target[boxOptions]{})
	s, problems := parseEnds(registry, kafkaBuffer, outbox+`, "dead_letter_topic": "dead"`)
	require.Empty(t, problems.Errors())
	require.Equal(t, "dead", s.DeadLetterTopic)
}

func TestBacklogAndCheckReachStatusAndDoctor(t *testing.T) {
	oldest := time.Now().Add(-time.Hour)
	describe := func(_ context.Context, lane Lane, options boxOptions) []Finding {
		return []Finding{
			{Name: options.Path, Result: ResultWarning, Detail: lane.Scheduler, Fix: "a fix"},
			{Name: "no result"},
		}
	}
	count := func(_ context.Context, _ Lane, options boxOptions) (Backlog, error) {
		require.Equal(t, "in", options.Path)
		return Backlog{Messages: 7, Oldest: oldest, Retention: time.Hour, Inflow: 2}, nil
	}
	e := newBoxEnds(t, Source[boxOptions]{Backlog: count, Check: describe}, Target[boxOptions]{Check: describe})

	reading, err := e.readBacklog(t)
	require.NoError(t, err)
	require.Equal(t, backlog.Measurement{
		Cohorts: []backlog.Cohort{{Since: oldest, Messages: 7}}, Retention: time.Hour, Inflow: backlog.Inflow{Hour: 2, Day: 2},
	}, reading)
	require.Equal(t, []check.Finding{
		{Name: "in", Result: check.Warning, Detail: "nightly", Fix: "a fix"},
		{Name: "no result", Result: check.Failed},
		{Name: "backlog", Result: check.OK},
		{Name: "out", Result: check.Warning, Detail: "nightly", Fix: "a fix"},
		{Name: "no result", Result: check.Failed},
	}, e.doctor(t))
}

func TestAPanicInBacklogOrCheckIsReportedWithoutItsValue(t *testing.T) {
	count := func(context.Context, Lane, boxOptions) (Backlog, error) { panic("hunter2") }
	describe := func(context.Context, Lane, boxOptions) []Finding { panic("hunter2") }
	e := newBoxEnds(t, Source[boxOptions]{Backlog: count, Check: describe}, Target[boxOptions]{Check: describe})
	const where = `^panic in \S+TestAPanicInBacklogOrCheckIsReportedWithoutItsValue`

	_, err := e.readBacklog(t)
	require.Error(t, err)
	require.Regexp(t, where, err.Error())
	findings := e.doctor(t)
	require.Equal(t, []string{"buffer: failed", "backlog: ok", "target: failed"}, results(findings))
	require.Regexp(t, where, findings[0].Detail)
	require.Regexp(t, where, findings[2].Detail)
	require.NotContains(t, fmt.Sprint(err, findings), "hunter2")
}

func TestBacklogAndCheckAreOptional(t *testing.T) {
	e := newBoxEnds(t, Source[boxOptions]{}, Target[boxOptions]{})

	_, err := e.clients.BacklogReader(e.config)
	require.ErrorContains(t, err, `"inbox"`)
	findings := e.doctor(t)
	require.Equal(t, []string{"buffer: not_checked", "backlog: ok", "target: not_checked"}, results(findings))
	require.Contains(t, findings[0].Detail, `"inbox"`)
	require.Contains(t, findings[2].Detail, `"outbox"`)
}

var errNoSource, errNoSink = errors.New("no source"), errors.New("no sink")

func openNoSource(context.Context, Lane, boxOptions) (broker.Source, error) { return nil, errNoSource }

func openNoSink(context.Context, Lane, boxOptions) (broker.Sink, error) { return nil, errNoSink }

func newClients(t *testing.T, registry plugin.Registry) *driver.Clients {
	clients := driver.NewClients(registry.Drivers, driver.Environment{})
	t.Cleanup(clients.Close)
	return clients
}

// boxEnds is a scheduler from an inbox to an outbox.
type boxEnds struct {
	config  *config.Scheduler
	clients *driver.Clients
}

func newBoxEnds(t *testing.T, source Source[boxOptions], target Target[boxOptions]) boxEnds {
	t.Helper()
	registry := boxRegistry(t, source, target)
	s, problems := parseEnds(registry, inbox, outbox)
	require.Empty(t, problems)
	return boxEnds{s, newClients(t, registry)}
}

func (e boxEnds) readBacklog(t *testing.T) (backlog.Measurement, error) {
	t.Helper()
	reader, err := e.clients.BacklogReader(e.config)
	require.NoError(t, err)
	return reader.Read(t.Context())
}

// doctor checks both ends. The row "backlog" only marks where the driver asked doctor to check the backlog.
func (e boxEnds) doctor(t *testing.T) []check.Finding {
	t.Helper()
	source, target, err := e.clients.For(e.config)
	require.NoError(t, err)
	report := &check.Report{}
	checkup := &driver.Checkup{Report: report, Config: e.config, CheckBacklog: func(context.Context) { report.OK("backlog", "") }}
	source.CheckSource(t.Context(), checkup)
	target.CheckTarget(t.Context(), checkup)
	return report.Findings
}

func results(findings []check.Finding) (all []string) {
	for _, f := range findings {
		all = append(all, fmt.Sprintf("%s: %s", f.Name, f.Result))
	}
	return all
}
