package e2e

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// A kill leaves the system's cache as it is, so only the order of system calls can show that a 202 outlasts a power cut.
func TestNo202PrecedesItsSync(t *testing.T) {
	s := newOfflineSite(t)
	s.SaveStore("http://127.0.0.1:1/", rig.Never)
	process := s.Serving()
	s.Post("the store is open")
	tracer := s.Launch(s.Command(t.Context(), testenv.Need(t, "TEST_STRACE"),
		"-f", "-y", "-s", "9000", "-e", "trace=write,pwrite64,fsync,fdatasync", "-o", "trace", "-p", fmt.Sprint(process.PID)))
	tracer.AwaitLog("attached")

	const clients, each = 8, 25
	var (
		posting sync.WaitGroup
		bodies  sync.Map // by id
	)
	for client := range clients {
		posting.Go(func() {
			for n := range each {
				body := fmt.Sprintf("<body-%d-%d>", client, n)
				answer := s.Call(http.MethodPost, "", body)
				assert.Equal(t, http.StatusAccepted, answer.Status)
				bodies.Store(answer.ID, body)
			}
		})
	}
	posting.Wait()
	tracer.Signal(syscall.SIGINT)
	tracer.AwaitLog("detached")
	testenv.Eventually(t, "the trace is whole", func() bool { return strings.Count(readText(t, s.Path("trace")), "202 Accepted") == clients*each })

	var (
		bodyPattern = regexp.MustCompile(`<body-\d+-\d+>`)
		idPattern   = regexp.MustCompile(`202 Accepted.*/messages/([\w-]+)`)
		written     []string
		// syncing has, for each thread, what had been written when its sync began.
		syncing = make(map[string][]string)
		synced  = make(map[string]bool)
		syncs   int
	)
	for line := range strings.Lines(readText(t, s.Path("trace"))) {
		thread, _, _ := strings.Cut(line, " ")
		switch onLog := strings.Contains(line, "store.db-wal>"); {
		case onLog && strings.Contains(line, "pwrite64("):
			written = append(written, bodyPattern.FindAllString(line, -1)...)
		case onLog && strings.Contains(line, "sync("):
			syncing[thread], written = written, nil
		}
		if strings.Contains(line, "sync") && strings.HasSuffix(line, "= 0\n") && syncing[thread] != nil {
			for _, body := range syncing[thread] {
				synced[body] = true
			}
			delete(syncing, thread)
			syncs++
		}
		if match := idPattern.FindStringSubmatch(line); match != nil {
			body, _ := bodies.Load(match[1])
			require.True(t, synced[body.(string)], "%s was confirmed before it was on disk", body)
		}
	}
	require.Len(t, synced, clients*each)
	require.Less(t, syncs, clients*each, "commits are grouped")
}
