package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/status"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

func TestPlanIsTheSameOnAnyHost(t *testing.T) {
	s := newOfflineSite(t)
	s.Save(rig.Pipe{From: testenv.Cluster{Proxy: s.Temporal}, To: testenv.Cluster{Proxy: s.Temporal}, Buffer: "a", Group: "g", Target: "b",
		TopLevel: "timezone: America/New_York"},
		`{id: 1, start: "22:00", end: "2:30", overnight: true, enable: true}`)
	for _, zone := range []string{"UTC", "Asia/Kathmandu"} {
		s.Env = []string{"TZ=" + zone}
		require.JSONEq(t, fmt.Sprintf(`[
			{"scheduler": %[1]q, "window": "1", "opens": "2027-03-13T22:00:00-05:00", "closes": "2027-03-14T03:00:00-04:00"},
			{"scheduler": %[1]q, "window": "1", "opens": "2027-03-14T22:00:00-04:00", "closes": "2027-03-15T02:30:00-04:00"}]`, s.Name),
			s.Do("plan", "--from", "2027-03-13T12:00:00Z", "--days", "2", "--json"))
	}
}

func TestMistakesGetAnErrorThatNamesThem(t *testing.T) {
	s := newOfflineSite(t)
	s.Write("conf/"+s.Name+".yml", "lanes: 0\nworker_treads: 2\n")
	s.Write("empty.yml", "schedulers: []")
	for want, args := range map[string][]string{
		".yml:1: lanes is \"0\"":              {"validate"},
		".yml:2: worker_treads: unknown key":  {"run"},
		"the config has 3 errors":             {"plan"},
		"name the main config with -c":        {"validate", "-c", "gone.yml"},
		`has no scheduler "x"`:                {"render", "x", "-c", "empty.yml"},
		"cannot reach Temporal at 127.0.0.1":  {"status"},
		"name the schedulers to stop":         {"stop"},
		"give --rate and --for":               {"override", "x", "--rate", "5"},
		`--from is "tomorrow"`:                {"plan", "--from", "tomorrow"},
		`--timezone is "CEST"`:                {"validate", "--timezone", "CEST"},
		`--log-level is "loud"`:               {"worker", "--log-level", "loud"},
		"--limiter_script_path: open":         {"worker", "--limiter_script_path", "gone.lua"},
		"--limiter_check_timeout_ms must be ": {"worker", "--limiter_script_load_timeout_ms", "0"},
	} {
		require.Contains(t, s.Refuse(args...), want)
	}
	stdout, _, _ := s.Execute(s.Binary, "validate", "--json")
	var report struct {
		Valid    bool
		Problems []struct{ Line int }
	}
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	require.Equal(t, "{false [{1} {1} {2}]}", fmt.Sprint(report))
}

func TestPublishAndTailWithCustomScripts(t *testing.T) {
	s := newSite(t)
	p, redis := rig.NewPipe(t, testenv.RocketMQ(t), false), testenv.StartRedis(t, "--requirepass", "hunter2")
	reader := p.From.Group(t, false)
	p.From.Pin(t, p.Target, reader)
	s.Write("default.lua", "return redis.error_reply('the default script ran')")
	s.Save(p, rig.AllDay("redis", "rate: 1"))
	require.Contains(t, s.Do("publish", s.Name, "--count", "40", "--tag", "sample"), "published 40 messages")
	s.Start("run", "--limiter_redis_address", redis.Address, "--limiter_redis_password", "hunter2", "--limiter_script_path", "default.lua",
		"--limiter_script_load_timeout_ms", "5000", "--limiter_check_timeout_ms", "5000")
	scriptSays := func(text string) {
		s.Await(text, func(status status.Scheduler) bool {
			return status.LastError != nil && strings.Contains(status.LastError.Message, text)
		})
	}
	scriptSays("the default script ran")

	s.Write("conf/own.lua", "return redis.error_reply('its own script ran')")
	s.Save(p, rig.AllDay("redis", "rate: 1, script_path: own.lua"))
	scriptSays("its own script ran")
	require.Empty(t, p.Arrived())
	s.Write("conf/own.lua", "return 1")

	lines := strings.Split(strings.TrimSpace(s.Do("tail", s.Name, "--group", reader, "--count", "40", "--json")), "\n")
	require.Len(t, lines, 40)
	for _, line := range lines {
		require.Regexp(t, `"source_id":"\w+".*"tag":"sample".*"body":"{\\"sample\\":\d+`, line)
	}
}

func TestPluginsBuiltOutsideTheModule(t *testing.T) {
	s := newOfflineSite(t)
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(s.Path("src"), os.DirFS("../examples/plugins")))
	// It starts from this module's requirements, so that the build needs no network.
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile("../" + name)
		require.NoError(t, err)
		s.Write("src/"+name, string(text))
	}
	const module = "github.com/bufferbridge/bufferbridge"
	s.Binary = s.Path("custom")
	for _, args := range [][]string{
		{"mod", "edit", "-module", "example.com/custom", "-require", module + "@v0.0.0", "-replace", module + "=" + checkout},
		{"build", "-ldflags", "-s -w", "-o", s.Binary, "."},
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir = s.Path("src")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, string(output))
	}

	s.List(s.Name + ", type: folder")
	file := `
options: {from: in, to: out}
time_windows:
  - {id: 1, start: "00:00", end: "24:00", enable: true, rate_limiter_type: gate, rate_limiter_config: {rate: 50, options: {hold_while: hold}}}
api_rules: {app_field: app, url_field: url, action: drop, source: variable, options: {name: LIMITS}, parser: lines, matcher: any-case}`
	s.Env = []string{"LIMITS=shop /order 0 1"}
	s.Write("conf/"+s.Name+".yml", strings.Replace(file, ", to: out", "", 1))
	require.Contains(t, s.Refuse("validate"), ".yml:2: options: name both from and to")
	s.Write("conf/"+s.Name+".yml", file)
	_, stderr, _ := s.Execute(rig.Slim(t), "validate")
	require.Contains(t, stderr, `type is "folder": write one of`)

	s.Write("hold", "")
	s.Write("in/a.msg", "hello")

	// A worker of the stock build refuses the config, and the watcher says so.
	s.Write("empty.yml", "schedulers: []")
	stock := s.Launch(s.Embedding("-c", "empty.yml"))
	stock.AwaitLog("worker started")
	s.Start("apply", "--watch").AwaitLog("a worker refused the config")
	stock.Stop(syscall.SIGTERM)
	custom := s.Launch(s.Command(context.Background(), s.Binary, s.Embedding("-c", "conf/conf.yml").Args[1:]...))
	s.Await("the lane has the message", func(status status.Scheduler) bool { return status.Reason == "forwarding" })
	require.NotContains(t, custom.Log(), "could not send")
	require.NoError(t, os.Remove(s.Path("hold")))
	custom.AwaitLog(s.Name + " could not send a.msg")
	require.NoError(t, os.Mkdir(s.Path("out"), 0o700))
	s.Await("it is forwarded", func(status status.Scheduler) bool { return status.Counts.Forwarded == 1 })
	s.Write("b.msg", `{"app": "shop", "url": "/ORDER"}`)
	require.NoError(t, os.Rename(s.Path("b.msg"), s.Path("in/b.msg")))
	s.Await("a rule drops the next", func(status status.Scheduler) bool { return status.Counts.Dropped == 1 })
	body, err := os.ReadFile(s.Path("out/a.msg"))
	require.NoError(t, err)
	require.Equal(t, "hello", string(body))

	t.Run("a folder at one end and NSQ at the other", func(t *testing.T) { pairFoldersWithNSQ(t, s.Binary) })
}

// pairFoldersWithNSQ runs two schedulers of the custom build: one from a folder to NSQ, and one from NSQ to a folder.
func pairFoldersWithNSQ(t *testing.T, binary string) {
	nsq := testenv.StartNSQ(t, 1)
	p := rig.NewPipe(t, nsq, false)
	s := &site{rig.NewOfflineSite(t), t}
	s.Binary = binary
	toFolder := s.Name + "_to_folder"
	s.List(s.Name, toFolder)
	s.Write("conf/"+s.Name+".yml", fmt.Sprintf(`
source: {type: folder, options: {path: in}}
target: {%s, topic: %s}
time_windows: [%s]`, nsq.Keys(), p.Target, rig.AllDay("gate", "rate: 50, options: {hold_while: hold}")))
	s.Write("conf/"+toFolder+".yml", fmt.Sprintf(`
source: {%s, topic: %s, channel: %s}
target: {type: folder, options: {path: out}}
time_windows: [%s]`, nsq.Keys(), p.Buffer, p.Group, rig.AllDay("local", "rate: 50")))

	_, stderr, _ := s.Execute(rig.Slim(t), "validate")
	require.Contains(t, stderr, `source.type is "folder"`)
	require.Contains(t, stderr, `target.type is "folder"`)
	require.Contains(t, s.Refuse("publish", s.Name), "cannot publish to a buffer of type folder")
	require.Contains(t, s.Refuse("tail", toFolder), "cannot read a target of type folder")

	s.Write("hold", "")
	files := []string{"a", "b", "c"}
	for _, name := range files {
		s.Write("in/"+name+".msg", name)
	}
	s.Launch(s.EmbeddingWith(binary))
	s.Await("it is prepared", rig.Prepared)
	waiting := s.backlog()
	require.EqualValues(t, len(files), waiting.Messages)
	require.WithinDuration(t, time.Now(), waiting.Oldest, 2*testenv.Patience)

	checks, _ := s.doctor(s.Name)
	require.Equal(t, "ok: in can be read", checks["buffer folder"])
	require.Contains(t, checks["backlog"], "3 waiting")
	require.Regexp(t, "^ok", checks["target settings"])
	checks, healthy := s.doctor(toFolder)
	require.False(t, healthy)
	require.Equal(t, "failed: open out: no such file or directory", checks["target folder"])
	require.Regexp(t, "^ok", checks["buffer settings"])

	require.NoError(t, os.Mkdir(s.Path("out"), 0o700))
	require.NoError(t, os.Remove(s.Path("hold")))
	var published []string
	for _, m := range p.Publish(5, nil) {
		published = append(published, string(m.Body))
	}

	s.Await("the files are forwarded", func(status status.Scheduler) bool { return status.Counts.Forwarded == 3 })
	p.AwaitArrivals(len(files))
	var arrived []string
	for _, m := range p.Arrived() {
		require.Equal(t, string(m.Body)+".msg", m.Properties["bufferbridge_source_id"])
		arrived = append(arrived, string(m.Body))
	}
	require.ElementsMatch(t, files, arrived)
	testenv.Eventually(t, "the folder has no backlog", func() bool { return s.backlog().Messages == 0 })

	s.AwaitOf(toFolder, "NSQ's messages are forwarded", func(status status.Scheduler) bool { return status.Counts.Forwarded == 5 })
	entries, err := os.ReadDir(s.Path("out"))
	require.NoError(t, err)
	var written []string
	for _, entry := range entries {
		body, err := os.ReadFile(s.Path("out/" + entry.Name()))
		require.NoError(t, err)
		written = append(written, string(body))
	}
	require.ElementsMatch(t, published, written)
}
