package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/broker/builtin"
	"github.com/bufferbridge/bufferbridge/broker/driver"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/inspect"
	"github.com/bufferbridge/bufferbridge/internal/testkit/judge"
	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// newInspectablePipe gives a RocketMQ buffer its name server.
func newInspectablePipe(t *testing.T, system testenv.System) rig.Pipe {
	t.Helper()
	p := rig.NewPipe(t, system, false)
	if mq, ok := system.(testenv.Broker); ok {
		p.RocketMQKeys = fmt.Sprintf("admin_address: %q", mq.AdminAddress(t))
	}
	return p
}

func expiredMessage(i int, m *testenv.Stored) {
	m.Properties["until"] = time.Now().Add(-time.Duration(i+1) * time.Minute).Format(time.RFC3339)
}

func (s *site) deadLetters(flags ...string) (letters inspect.Letters) {
	s.t.Helper()
	require.NoError(s.t, json.Unmarshal([]byte(s.Do(append([]string{"dead-letters", s.Name, "--json"}, flags...)...)), &letters))
	return letters
}

func (s *site) countDeadLetters() int64 {
	s.t.Helper()
	var scheduler config.Scheduler
	require.NoError(s.t, json.Unmarshal([]byte(s.Do("render", s.Name)), &scheduler))
	clients := driver.NewClients(builtin.Drivers(), driver.Environment{Log: slog.Default()})
	defer clients.Close()
	dead, err := clients.CountDeadLetters(s.t.Context(), &scheduler)
	require.NoError(s.t, err)
	if dead.Waiting > 0 && scheduler.Source.Type != "nsq" {
		require.Positive(s.t, dead.Retention)
		require.WithinDuration(s.t, time.Now(), dead.Oldest, 10*time.Minute)
	}
	return dead.Waiting
}

// answering runs a command on a terminal, types an answer, and returns all that the terminal showed.
func (s *site) answering(answer string, args ...string) (string, error) {
	s.t.Helper()
	cmd := s.Command(s.t.Context(), s.Binary, args...)
	keyboard, terminal, err := pty.Open()
	require.NoError(s.t, err)
	defer keyboard.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	require.NoError(s.t, cmd.Start())
	require.NoError(s.t, terminal.Close())
	_, err = keyboard.WriteString(answer + "\n")
	require.NoError(s.t, err)
	shown, _ := io.ReadAll(keyboard) // Reading fails once the command has closed the terminal.
	return string(shown), cmd.Wait()
}

// firstShellBlock returns the commands of the first shell block of a page.
func firstShellBlock(t *testing.T, page string) []string {
	t.Helper()
	text, err := os.ReadFile("../docs/" + page)
	require.NoError(t, err)
	block := regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindSubmatch(text)
	require.NotNil(t, block)
	return strings.Split(string(block[1]), "\n")
}

func TestTheRecipeClearsDeadLetters(t *testing.T) {
	t.Parallel()
	for name, start := range everyBroker {
		t.Run(name, func(t *testing.T) {
			s, system := newSite(t), start(t)
			p, dead := newInspectablePipe(t, system), system.Topic(t, false)
			p.TopLevel = "expiry: {field: until}\ndead_letter_topic: " + dead
			s.Save(p, rig.AllDay("local", "rate: 500"))
			expired := p.Publish(40, expiredMessage)
			process := s.Start("run", "--log-level", "debug")
			s.Await("they have expired", hasExpired(40))
			refused := make([]testenv.Stored, 7)
			for i := range refused {
				refused[i] = testenv.Stored{ID: fmt.Sprint("R", i), Keys: []string{"refused"}, Body: []byte("confidential"), Properties: map[string]string{
					"bufferbridge_reason": "refused for good: status 422", "bufferbridge_buffer": p.Buffer,
				}}
			}
			refused[6].Properties["bufferbridge_buffer"] = "another"
			system.Store(t, dead, refused...)

			before := s.deadLetters("--limit", "100")
			require.Len(t, before.Letters, 46)
			require.EqualValues(t, 47, s.countDeadLetters(), "the cheap count includes the other buffer's letter")
			require.Equal(t, before.Causes, s.deadLetters().Causes, "listing consumes nothing")
			require.Zero(t, s.deadLetters("--since", time.Now().Add(time.Second).Format(time.RFC3339Nano)).Chosen)
			require.Equal(t, expired[5].Body, s.deadLetters("--key", "order-5", "--body").Letters[0].Body)
			require.Contains(t, s.Refuse("discard", s.Name), "46 of 46 dead letters for good, and there is no terminal")
			require.Contains(t, s.Refuse("redrive", s.Name, "--key", ""), "--key is empty")

			want := []string{
				`(?s)^46 dead letters waiting.*\n40 .* expired at …\n6 .* status 422\n`,
				`^6 would be moved`, `  6 moved back`, `  1 moved back to the buffer\n`, `  39 discarded`, `^0 dead letters waiting`,
			}
			commands := firstShellBlock(t, "dead-letters.md")
			require.Len(t, commands, len(want))
			for i, command := range commands {
				command = strings.NewReplacer("bufferbridge", s.Binary, "nightly", s.Name).Replace(command)
				output := s.Must("sh", "-c", command)
				require.Regexp(t, want[i], output, command)
				require.NotContains(t, output, "confidential")
				if i == 2 {
					require.ElementsMatch(t, before.Letters[6:], s.deadLetters("--limit", "100").Letters, "the others are as they were")
				}
			}
			p.AwaitArrivals(7)
			require.Contains(t, s.Do("redrive", s.Name, "--since", "1h"), "  0 moved")
			require.Equal(t, 7, p.Count())

			history := s.Workflow("show", "--detailed")
			require.Contains(t, history, broker.KeyDigest("order-3"))
			require.NotContains(t, history+process.Log(), "order-3")
		})
	}
}

func TestLettersCanBeChosenFromRocketMQsOwnQueue(t *testing.T) {
	t.Parallel()
	t.Run("gRPC", func(t *testing.T) { chooseFromOwnQueue(t, testenv.RocketMQ(t)) })
	t.Run("classic", func(t *testing.T) { chooseFromOwnQueue(t, testenv.RocketMQ(t).ByClassic()) })
	t.Run("RocketMQ 4", func(t *testing.T) { chooseFromOwnQueue(t, testenv.RocketMQ4(t)) })
}

func chooseFromOwnQueue(t *testing.T, mq testenv.Cluster) {
	s := newSite(t)
	p := newInspectablePipe(t, mq)
	p.TopLevel = "expiry: {field: until}"
	s.Save(p, rig.AllDay("local", "rate: 500"))
	published := p.Publish(5, expiredMessage)
	s.Start("run")
	s.Await("they have expired", hasExpired(5))
	testenv.Eventually(t, "the name server has the queue", func() bool { return s.deadLetters().Waiting == 5 })
	kept := s.deadLetters("--key", "order-1").Letters
	require.Equal(t, "%DLQ%"+p.Group, kept[0].Topic)

	require.Contains(t, s.Do("redrive", s.Name, "--source-id", published[0].ID, "--ignore-expiry"), "  1 moved")
	require.EqualValues(t, 4, s.countDeadLetters())
	require.Equal(t, kept, s.deadLetters("--key", "order-1").Letters)
	shown, err := s.answering("n", "discard", s.Name, "--key", "order-4")
	require.Error(t, err)
	require.Contains(t, shown, "Discard 1 of 4 dead letters")
	shown, err = s.answering("y", "discard", s.Name, "--key", "order-4")
	require.NoError(t, err)
	require.Contains(t, shown, "1 discarded")
	require.Contains(t, s.Do("redrive", s.Name, "--key", "eu", "--count", "1", "--ignore-expiry"), "  1 moved")
	require.Contains(t, s.Do("redrive", s.Name, "--ignore-expiry"), "  2 moved")
	p.AwaitArrivals(4)
	require.Zero(t, s.deadLetters().Waiting)
	require.Equal(t, judge.Tally{}, judge.Run{Published: published[:4], Arrived: withoutExemption(p.Arrived())}.Tally())
}

func withoutExemption(arrived []testenv.Stored) []testenv.Stored {
	for _, m := range arrived {
		delete(m.Properties, "bufferbridge_expiry_ignored")
	}
	return arrived
}
