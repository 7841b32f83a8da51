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

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testenv"
	"github.com/bufferbridge/bufferbridge/starter"
)

func TestPlanIsTheSameOnAnyHost(t *testing.T) {
	s := newOfflineSite(t)
	s.save(pipe{from: testenv.Cluster{Proxy: s.temporal}, to: testenv.Cluster{Proxy: s.temporal}, buffer: "a", group: "g", target: "b",
		topLevel: "timezone: America/New_York"},
		`{id: 1, start: "22:00", end: "2:30", overnight: true, enable: true}`)
	for _, zone := range []string{"UTC", "Asia/Kathmandu"} {
		s.env = []string{"TZ=" + zone}
		require.JSONEq(t, fmt.Sprintf(`[
			{"scheduler": %[1]q, "window": "1", "opens": "2027-03-13T22:00:00-05:00", "closes": "2027-03-14T03:00:00-04:00"},
			{"scheduler": %[1]q, "window": "1", "opens": "2027-03-14T22:00:00-04:00", "closes": "2027-03-15T02:30:00-04:00"}]`, s.name),
			s.do("plan", "--from", "2027-03-13T12:00:00Z", "--days", "2", "--json"))
	}
}

func TestMistakesGetAnErrorThatNamesThem(t *testing.T) {
	s := newOfflineSite(t)
	s.write("conf/"+s.name+".yml", "lanes: 0\nworker_treads: 2\n")
	s.write("empty.yml", "schedulers: []")
	for want, args := range map[string][]string{
		".yml:1: lanes is \"0\"":              {"validate"},
		".yml:2: worker_treads: unknown key":  {"run"},
		"the config has 3 errors":             {"plan"},
		"name the main config with -c":        {"validate", "-c", "gone.yml"},
		`has no scheduler "x"`:                {"render", "x", "-c", "empty.yml"},
		"cannot reach Temporal at 127.0.0.1":  {"status"},
		"name the schedulers to stop":         {"stop"},
		`--from is "tomorrow"`:                {"plan", "--from", "tomorrow"},
		`--timezone is "CEST"`:                {"validate", "--timezone", "CEST"},
		`--log-level is "loud"`:               {"worker", "--log-level", "loud"},
		"--limiter_script_path: open":         {"worker", "--limiter_script_path", "gone.lua"},
		"--limiter_check_timeout_ms must be ": {"worker", "--limiter_script_load_timeout_ms", "0"},
	} {
		require.Contains(t, s.refuse(args...), want)
	}
	stdout, _, _ := s.execute(s.binary, "validate", "--json")
	var report struct {
		Valid    bool
		Problems []struct{ Line int }
	}
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	require.Equal(t, "{false [{1} {1} {2}]}", fmt.Sprint(report))
}

func TestPublishAndTailWithCustomScripts(t *testing.T) {
	s := newSite(t)
	p, redis := newPipe(t, testenv.RocketMQ(t), false), testenv.StartRedis(t, "--requirepass", "hunter2")
	reader := p.to.Group(t, false)
	p.to.Pin(t, p.target, reader)
	s.write("default.lua", "return redis.error_reply('the default script ran')")
	s.save(p, allDay("redis", "rate: 1"))
	require.Contains(t, s.do("publish", s.name, "--count", "40", "--tag", "sample"), "published 40 messages")
	s.start("run", "--limiter_redis_address", redis.Address, "--limiter_redis_password", "hunter2", "--limiter_script_path", "default.lua",
		"--limiter_script_load_timeout_ms", "5000", "--limiter_check_timeout_ms", "5000")
	scriptSays := func(text string) {
		s.await(text, func(status starter.Status) bool {
			return status.LastError != nil && strings.Contains(status.LastError.Message, text)
		})
	}
	scriptSays("the default script ran")

	s.write("conf/own.lua", "return redis.error_reply('its own script ran')")
	s.save(p, allDay("redis", "rate: 1, script_path: own.lua"))
	scriptSays("its own script ran")
	require.Empty(t, p.arrived())
	s.write("conf/own.lua", "return 1")

	lines := strings.Split(strings.TrimSpace(s.do("tail", s.name, "--group", reader, "--count", "40", "--json")), "\n")
	require.Len(t, lines, 40)
	for _, line := range lines {
		require.Regexp(t, `"source_id":"\w+".*"tag":"sample".*"body":"{\\"sample\\":\d+`, line)
	}
}

func TestPluginsBuiltOutsideTheModule(t *testing.T) {
	s := newOfflineSite(t)
	checkout, err := filepath.Abs("..")
	require.NoError(t, err)
	require.NoError(t, os.CopyFS(s.path("src"), os.DirFS("../examples/plugins")))
	// It starts from this module's requirements, so that the build needs no network.
	for _, name := range []string{"go.mod", "go.sum"} {
		text, err := os.ReadFile("../" + name)
		require.NoError(t, err)
		s.write("src/"+name, string(text))
	}
	const module = "github.com/bufferbridge/bufferbridge"
	s.binary = s.path("custom")
	for _, args := range [][]string{
		{"mod", "edit", "-module", "example.com/custom", "-require", module + "@v0.0.0", "-replace", module + "=" + checkout},
		{"build", "-ldflags", "-s -w", "-o", s.binary, "."},
	} {
		cmd := exec.Command("go", args...)
		cmd.Dir = s.path("src")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, string(output))
	}

	s.list(s.name + ", type: folder")
	file := `
options: {from: in, to: out}
time_windows:
  - {id: 1, start: "00:00", end: "24:00", enable: true, rate_limiter_type: gate, rate_limiter_config: {rate: 50, options: {hold_while: hold}}}`
	s.write("conf/"+s.name+".yml", strings.Replace(file, ", to: out", "", 1))
	require.Contains(t, s.refuse("validate"), ".yml:2: options: name both from and to")
	s.write("conf/"+s.name+".yml", file)
	_, stderr, _ := s.execute(slimBinary, "validate")
	require.Contains(t, stderr, `type is "folder": write one of`)

	s.write("hold", "")
	s.write("in/a.msg", "hello")
	require.NoError(t, os.Mkdir(s.path("out"), 0o700))

	// A worker of the stock build refuses the config, and the watcher says so.
	s.write("empty.yml", "schedulers: []")
	stock := s.launch(s.embedding("-c", "empty.yml"))
	stock.awaitLog("worker started")
	s.start("apply", "--watch").awaitLog("a worker refused the config")
	stock.stop(syscall.SIGTERM)
	s.launch(s.command(context.Background(), s.binary, s.embedding("-c", "conf/conf.yml").Args[1:]...))
	s.await("the lane has the message", func(status starter.Status) bool { return status.Reason == "forwarding" })
	require.NoFileExists(t, s.path("out/a.msg"))
	require.NoError(t, os.Remove(s.path("hold")))
	s.await("it is forwarded", func(status starter.Status) bool { return status.Counts.Forwarded == 1 })
	body, err := os.ReadFile(s.path("out/a.msg"))
	require.NoError(t, err)
	require.Equal(t, "hello", string(body))
}
