package load

import (
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/window"
)

// route is a scheduler's file, on RocketMQ unless it says otherwise. Each text of keys begins with a comma.
type route struct {
	from, to               string
	broker                 string
	address, targetAddress string
	group                  string
	sourceKeys, windowKeys string
	start, end             string
	more                   string
}

func (r route) String() string {
	or := cmp.Or[string]
	broker, address := or(r.broker, "rocketmq"), or(r.address, "mq:1")
	return fmt.Sprintf(`source: {type: %s, address: %q, topic: %s, group: %s%s}
target: {type: %[1]s, address: %[6]q, topic: %[7]s}
time_windows: [{id: w, start: %[8]q, end: %[9]q, enable: true, rate_limiter_config: {rate: 1}%[10]s}]
%[11]s
`, broker, address, r.from, or(r.group, "g"), r.sourceKeys, or(r.targetAddress, address), r.to, or(r.start, "01:00"), or(r.end, "06:00"), r.windowKeys, r.more)
}

// withRoutes names the schedulers a, b, c and so on.
func withRoutes(t *testing.T, routes ...route) Loader {
	t.Helper()
	files := map[string]string{"conf.yml": "schedulers:\n"}
	for i, r := range routes {
		name := string(rune('a' + i))
		files["conf.yml"] += fmt.Sprintf("  - {name: %s, config_file: %[1]s.yml}\n", name)
		files[name+".yml"] = r.String()
	}
	return inFolder(t, files)
}

func refusedIn(set *Set) (names string) {
	for _, e := range set.Entries {
		if e.Scheduler == nil {
			names += e.Name
		}
	}
	return names
}

func TestConflictsAcrossFiles(t *testing.T) {
	const (
		diverts  = "frequency_rules: {divert_topic: E, rules: [{period: 1s, threshold: 1, fields: [uid], action: divert}]}"
		defers   = "frequency_rules: {divert_topic: E, rules: [{period: 1s, threshold: 1, fields: [uid]}]}"
		deadOnly = "dead_letter_topic: DEAD\n"
	)
	xy := route{from: "X", to: "Y"}
	deferring := route{broker: "kafka", from: "X", to: "Y", sourceKeys: ", defer_topic: D", more: deadOnly + defers}
	for name, c := range map[string]struct {
		routes        []route
		refused, says string
	}{
		"one buffer, two targets": {[]route{xy, {from: "X", to: "Z", start: "05:00", end: "07:00"}, {from: "X", to: "Z", group: "h"}}, "ab",
			`conf/a.yml:1: source.group: scheduler "b" (conf/b.yml) reads the same buffer with the same group, and its window "w" can be open`},
		"one shared address": {[]route{{from: "X", to: "Y", address: "a:1;localhost:2"}, {from: "X", to: "Z", address: "127.0.0.1:2;b:1"}}, "ab", "same buffer"},
		"another cluster":    {[]route{xy, {from: "X", to: "Z", address: "other:1"}}, "", ""},
		"another broker":     {[]route{xy, {from: "X", to: "Z", broker: "kafka", more: deadOnly}}, "", ""},
		"taking turns": {[]route{xy, {from: "X", to: "Z", start: "06:00", end: "07:00"}}, "",
			`conf/b.yml:1: warning: source.group: scheduler "a" (conf/a.yml) reads the same buffer with the same group, so each message goes only`},
		"other days":            {[]route{{from: "X", to: "Y", windowKeys: ", days: mon-fri"}, {from: "X", to: "Z", windowKeys: ", days: sat-sun"}}, "", "warning"},
		"same hours, far zones": {[]route{xy, {from: "X", to: "Z", more: "timezone: Asia/Shanghai"}}, "", "warning"},
		"other hours, at once":  {[]route{xy, {from: "X", to: "Z", start: "09:00", end: "10:00", more: "timezone: Asia/Shanghai"}}, "ab", "can be open"},
		"only in summer":        {[]route{xy, {from: "X", to: "Z", start: "06:00", end: "07:00", more: "timezone: Europe/London"}}, "ab", "can be open"},
		"only in winter":        {[]route{xy, {from: "X", to: "Z", start: "01:00", end: "02:00", more: "timezone: Europe/London"}}, "ab", "can be open"},
		"one target":            {[]route{xy, xy}, "", "the target gets the sum of their rates"},
		"other filters":         {[]route{xy, {from: "X", to: "Y", start: "07:00", end: "08:00", sourceKeys: ", tag_filter: p"}}, "ab", "another tag filter"},
		"the same filter":       {[]route{{from: "X", to: "Y", sourceKeys: ", tag_filter: p||q"}, {from: "X", to: "Y", sourceKeys: ", tag_filter: q || p"}}, "", "warning"},
		"one defer topic": {[]route{deferring, {broker: "kafka", from: "V", to: "W", sourceKeys: ", defer_topic: D", more: deadOnly}}, "ab",
			"source.defer_topic: scheduler \"b\" (conf/b.yml) defers to the same topic"},
		"one defer topic, two groups": {[]route{deferring, {broker: "kafka", from: "V", to: "X", group: "h", sourceKeys: ", defer_topic: D", more: deadOnly + defers}}, "", ""},

		"there and back": {[]route{xy, {from: "Y", to: "X"}}, "ab",
			`conf/a.yml:2: target.topic: scheduler "b" (conf/b.yml) reads Y, and from there messages come back to this buffer, so they would go round for ever (through a, b)`},
		"a circle of three, with a way in and out": {[]route{{from: "W", to: "X"}, xy, {from: "Y", to: "Z"}, {from: "Z", to: "X"}, {from: "Z", to: "OUT", group: "h"}}, "bcd", "(through b, c, d)"},
		"a chain and a diamond":                    {[]route{xy, {from: "X", to: "Z", group: "h"}, {from: "Y", to: "W"}, {from: "Z", to: "W"}}, "", ""},
		"back to another cluster":                  {[]route{xy, {from: "Y", to: "X", targetAddress: "other:1"}}, "", ""},
		"back from another cluster":                {[]route{{from: "X", to: "X", targetAddress: "other:1"}, {from: "X", to: "X", address: "other:1", targetAddress: "mq:1"}}, "ab", "go round"},
		"dead letters fed back":                    {[]route{{from: "X", to: "Y", more: deadOnly}, {from: "DEAD", to: "X"}}, "ab", "conf/a.yml:4: dead_letter_topic: "},
		"the excess fed back":                      {[]route{{from: "X", to: "Y", more: diverts}, {from: "E", to: "X"}}, "ab", "conf/a.yml:4: frequency_rules.divert_topic: "},
		"the excess sent on":                       {[]route{{from: "X", to: "Y", more: diverts}, {from: "E", to: "Y"}}, "", ""},
		"a divert topic that no rule uses":         {[]route{{from: "X", to: "Y", more: defers}, {from: "E", to: "X"}}, "", ""},
		"deferred messages fed back":               {[]route{deferring, {broker: "kafka", from: "D", to: "X", group: "h", more: deadOnly}}, "ab", "source.defer_topic: "},
		"no tag goes round":                        {[]route{{from: "X", to: "Y", sourceKeys: ", tag_filter: p"}, {from: "Y", to: "X", sourceKeys: ", tag_filter: q"}}, "", ""},
		"one tag goes round":                       {[]route{{from: "X", to: "Y", sourceKeys: ", tag_filter: p||q"}, {from: "Y", to: "Z"}, {from: "Z", to: "X", sourceKeys: ", tag_filter: q"}}, "abc", "go round"},
	} {
		t.Run(name, func(t *testing.T) {
			set := withRoutes(t, c.routes...).Load()
			require.Equal(t, c.refused, refusedIn(set), set.Problems)
			require.Len(t, set.Problems.Errors(), len(c.refused))
			require.Equal(t, c.says == "", set.Problems == nil, set.Problems)
			require.Contains(t, set.Problems.String(), c.says)
		})
	}
}

func TestAReloadRefusesOnlyWhatChanged(t *testing.T) {
	loader := withRoutes(t, route{from: "X", to: "Y"}, route{from: "V", to: "W"}, route{from: "P", to: "Q"})
	set := loader.Load()
	reload := func(files map[string]any) string {
		for name, content := range files {
			require.NoError(t, os.WriteFile("conf/"+name+".yml", fmt.Append(nil, content), 0o600))
		}
		set = loader.Reload(set)
		return refusedIn(set)
	}
	require.Equal(t, "b", reload(map[string]any{"b": route{from: "X", to: "W"}}))
	require.Equal(t, "b", reload(nil))
	_, err := loader.LoadAlone("a")
	require.NoError(t, err, "a worker still finds the inline passwords of a scheduler that runs")

	require.Equal(t, "bc", reload(map[string]any{"c": route{from: "V", to: "Q"}}), "b still reads V")
	require.Equal(t, "a", reload(map[string]any{"a": "broken", "b": route{from: "P", to: "W"}}), "b and c may swap their buffers")
	require.Equal(t, "ac", reload(map[string]any{"c": route{from: "Y", to: "X"}}), "a still forwards from X to Y")
	require.Contains(t, set.Problems.String(), `scheduler "a" (conf/a.yml) reads X`)
}

// rocketMQEnd has the keys that the checks across files depend on.
type rocketMQEnd struct {
	Address   string `json:"address"`
	Topic     string `json:"topic"`
	Group     string `json:"group,omitempty"`
	TagFilter string `json:"tag_filter,omitempty"`
	Namespace string `json:"namespace,omitempty"`

	config.Settings `json:"-"`
}

// Comparing every pair would take minutes.
func TestConflictsAmongTheMostSchedulers(t *testing.T) {
	const maxSchedulers = 10_000
	template := withRoutes(t, route{from: "X", to: "Y"}).Load().Entries[0].Scheduler
	check := func(change func(i int, s *config.Scheduler, source, target *rocketMQEnd)) *Set {
		set := new(Set)
		for i := range maxSchedulers {
			s := *template
			s.Name, s.Windows = strconv.Itoa(i), []config.Window{s.Windows[0]}
			source, target := rocketMQEnd{Address: "mq:1", Topic: "X", Group: "G"}, rocketMQEnd{Address: "mq:1", Topic: "Y"}
			change(i, &s, &source, &target)
			s.Source, s.Target = config.NewEnd("rocketmq", source), config.NewEnd("rocketmq", target)
			set.Entries = append(set.Entries, Entry{Name: s.Name, Enabled: true, Scheduler: &s, Digest: "new"})
		}
		set.refuseConflicts(builtIn, time.Now())
		return set
	}

	ring := check(func(i int, _ *config.Scheduler, source, target *rocketMQEnd) {
		source.Topic, target.Topic = strconv.Itoa(i), strconv.Itoa((i+1)%maxSchedulers)
	})
	require.Len(t, ring.Problems.Errors(), maxSchedulers)
	require.Contains(t, ring.Problems[0].Message, "and 9992 more")

	turns := check(func(i int, s *config.Scheduler, _, target *rocketMQEnd) {
		target.Topic = s.Name
		s.Windows[0].Start = window.Clock(8 * min(i, maxSchedulers-2))
		s.Windows[0].End = s.Windows[0].Start + 8
	})
	require.Equal(t, "99989999", refusedIn(turns))

	fan := check(func(i int, s *config.Scheduler, source, target *rocketMQEnd) {
		source.Group, source.TagFilter = s.Name, s.Name
		if i%2 == 1 {
			source.Topic, target.Topic = target.Topic, source.Topic
		}
	})
	require.Empty(t, fan.Problems)

	namespaces := check(func(_ int, s *config.Scheduler, source, target *rocketMQEnd) {
		source.Namespace, target.Topic = s.Name, source.Topic
	})
	require.Empty(t, namespaces.Problems)
}
