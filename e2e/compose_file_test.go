package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// composeService is a service as `docker compose config` prints it.
type composeService struct {
	Image, User, Hostname string
	Build                 *struct{ Context string }
	Entrypoint, Command   []string
	Environment           map[string]string
	Profiles              []string
	Networks              map[string]*struct{}
	NetworkMode           string                                `json:"network_mode"`
	WorkingDir            string                                `json:"working_dir"`
	DependsOn             map[string]struct{ Condition string } `json:"depends_on"`
	Healthcheck           *struct{ Test []string }
	Volumes               []composeVolume
	Ports                 []struct {
		HostIP    string `json:"host_ip"`
		Published string
		Target    int
	}
}

type composeVolume struct{ Type, Source, Target string }

// composeFile has the services of every profile, by name.
type composeFile map[string]composeService

// readComposeFile has Compose itself read the file of a checkout.
func (s *site) readComposeFile(checkout string) composeFile {
	s.t.Helper()
	path, err := filepath.Abs(filepath.Join(checkout, "docker-compose.yml"))
	require.NoError(s.t, err)
	printed := s.Must(testenv.Need(s.t, "TEST_COMPOSE"), "--file", path, "--profile", "*", "config", "--format", "json")
	var project struct{ Services composeFile }
	require.NoError(s.t, json.Unmarshal([]byte(strings.ReplaceAll(printed, "$$", "$")), &project))
	return project.Services
}

// brokerSetting reads a key of the file that the RocketMQ broker is started with. It is empty at its default.
func (f composeFile) brokerSetting(t *testing.T, key string) string {
	t.Helper()
	broker := f["broker"]
	for _, volume := range broker.Volumes {
		if !slices.Contains(broker.Command, volume.Target) {
			continue
		}
		for line := range strings.Lines(readText(t, volume.Source)) {
			if value, found := strings.CutPrefix(line, key+"="); found {
				return strings.TrimSpace(value)
			}
		}
	}
	return ""
}

// waitsFor reports whether a service starts only once another is healthy or has completed, directly or not.
func (f composeFile) waitsFor(service, other string) bool {
	for name, dependency := range f[service].DependsOn {
		if name == other && dependency.Condition != "service_started" || f.waitsFor(name, other) {
			return true
		}
	}
	return false
}

func readText(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestComposeKeepsStateInVolumes(t *testing.T) {
	file := newOfflineSite(t).readComposeFile("..")
	store := composeVolume{"volume", "broker", file.brokerSetting(t, "storePathRootDir")}
	for service, volume := range map[string]composeVolume{
		"postgres": {"volume", "postgres", "/var/lib/postgresql/data"},
		"redis":    {"volume", "redis", "/data"},
		"nsqd":     {"volume", "nsqd", "/data"},
		"kafka":    {"volume", "kafka", file["kafka"].Environment["KAFKA_LOG_DIRS"]},
		"broker":   store,
	} {
		require.Contains(t, file[service].Volumes, volume, service)
	}
	require.NotEmpty(t, file.brokerSetting(t, "brokerName"), "the default changes with the container, and the store would not")

	handOver := file["broker-volume"]
	require.Equal(t, "root", handOver.User)
	require.Equal(t, []string{"chown", "rocketmq:rocketmq", store.Target}, handOver.Command)
	require.Contains(t, handOver.Volumes, store)
}

func TestComposeStartsEachServiceAfterWhatItNeeds(t *testing.T) {
	file := newOfflineSite(t).readComposeFile("..")
	for service, needs := range map[string][]string{
		"worker":   {"temporal", "temporal-namespace", "redis", "proxy"},
		"starter":  {"temporal", "temporal-namespace"},
		"ingress":  {"postgres"},
		"temporal": {"postgres", "temporal-schema"},
		"proxy":    {"topics"},
		"broker":   {"broker-volume"},
	} {
		for _, need := range needs {
			require.True(t, file.waitsFor(service, need), "%s must wait for %s", service, need)
		}
	}
	for name, service := range file {
		require.Equal(t, slices.Contains([]string{"cli", "kafka", "nsqd", "nsqlookupd"}, name), len(service.Profiles) > 0, name)
		for need, dependency := range service.DependsOn {
			if dependency.Condition == "service_healthy" {
				require.NotNil(t, file[need].Healthcheck, "%s waits for the health of %s", name, need)
			}
		}
		for _, volume := range service.Volumes {
			if volume.Type == "bind" {
				_, err := os.Stat(volume.Source)
				require.NoError(t, err, "an engine would mount an empty folder")
			}
		}
	}
}

func TestComposesSchedulersAreTheSamples(t *testing.T) {
	t.Parallel()
	addresses := strings.NewReplacer("127.0.0.1:8081", "proxy:8081", "127.0.0.1:9876", "namesrv:9876")
	for _, name := range []string{"high_priority_scheduler.yml", "low_priority_scheduler.yml"} {
		require.Equal(t, addresses.Replace(readText(t, "../conf/schedulers/"+name)), readText(t, "../deploy/compose/conf/schedulers/"+name))
	}
}
