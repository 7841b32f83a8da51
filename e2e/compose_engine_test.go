//go:build linux

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/bufferbridge/bufferbridge/internal/testkit/rig"
	"github.com/bufferbridge/bufferbridge/internal/testkit/testenv"
)

// engine stands in for Docker Engine, and enforces the same isolation. Each container has its own network, host name
// and pids. A container sees only the binary and its volumes, cannot write, and runs as the Dockerfile's user.
type engine struct {
	*site
	checkout string
	file     composeFile
	network  *rig.Network
	// hosts has the host of each third-party service, and of the first container of each BufferBridge service.
	hosts map[string]*rig.Host
	// outside is the machine on which Compose runs. It has the published ports on its loopback.
	outside *rig.Host
	// rename gives the samples' schedulers, topics and groups names that no other test uses.
	rename     *strings.Replacer
	containers int
}

// newEngine lays out the network of a checkout's Compose file.
func newEngine(s *site, checkout string, rename *strings.Replacer) *engine {
	network := rig.NewNetwork(s.t)
	e := &engine{
		site: s, checkout: checkout, file: s.readComposeFile(checkout), rename: rename,
		network: network, outside: network.Add(), hosts: make(map[string]*rig.Host),
	}
	for name, service := range e.file {
		if service.NetworkMode != "" {
			continue
		}
		require.Equal(e.t, []string{"default"}, slices.Collect(maps.Keys(service.Networks)), "%s: this engine has one network", name)
		host := network.Add()
		e.hosts[name] = host
		for _, port := range service.Ports {
			target := fmt.Sprint(host.IP, ":", port.Target)
			go relayAll(e.outside.Listen(port.HostIP+":"+port.Published), func() (net.Conn, error) { return e.outside.Dial(target) }, nil)
		}
	}
	return e
}

// up starts a BufferBridge service, and returns its first container.
func (e *engine) up(name string, replicas int) *rig.Process {
	service := e.file[name]
	first := e.Launch(e.container(service, e.hosts[name], service.Command))
	for range replicas - 1 {
		e.Launch(e.container(service, e.network.Add(), service.Command))
	}
	return first
}

// runCLI is `docker compose run cli`. The command must succeed.
func (e *engine) runCLI(args ...string) string {
	e.t.Helper()
	return e.output(e.container(e.file["cli"], e.network.Add(), args))
}

// runOutside runs the binary beside Compose, on the samples in conf/. The command must succeed.
func (e *engine) runOutside(args ...string) string {
	e.t.Helper()
	cmd := e.outside.Command(e.Binary, args...)
	cmd.Dir = e.t.TempDir()
	cmd.Env = []string{"BUFFERBRIDGE_TASK_QUEUE=" + e.TaskQueue}
	e.copyRenamed(filepath.Join(e.checkout, "conf"), filepath.Join(cmd.Dir, "conf"))
	return e.output(cmd)
}

func (e *engine) output(cmd *exec.Cmd) string {
	e.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	require.NoError(e.t, cmd.Start())
	defer time.AfterFunc(2*testenv.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	require.NoError(e.t, cmd.Wait(), "%v\n%s%s", cmd.Args, &stdout, &stderr)
	return stdout.String()
}

// browser is an HTTP client on the machine outside.
func (e *engine) browser() *http.Client {
	return &http.Client{Timeout: testenv.Patience, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext:       func(_ context.Context, _, address string) (net.Conn, error) { return e.outside.Dial(address) },
	}}
}

var dockerfileUser = regexp.MustCompile(`(?m)^USER (\d+):(\d+)$`)

// container is our image's entrypoint, with these arguments, on a host unless the service shares another's.
func (e *engine) container(service composeService, host *rig.Host, args []string) *exec.Cmd {
	require.NotNil(e.t, service.Build, "only our own image can be run")
	e.containers++
	hostname := cmp.Or(service.Hostname, fmt.Sprint("container", e.containers))
	if owner, shares := strings.CutPrefix(service.NetworkMode, "service:"); shares {
		host = e.hosts[owner]
		hostname = owner // Docker gives a container the host name of the one whose network it joins.
	}
	user := dockerfileUser.FindStringSubmatch(readText(e.t, filepath.Join(service.Build.Context, "Dockerfile")))
	require.NotNil(e.t, user, "the Dockerfile must name its user by number")

	cmd := host.Command("sh", append([]string{
		"-c", `echo "$0" >/proc/sys/kernel/hostname && exec "$@"`, hostname,
		"unshare", "--root", e.rootOf(service), "--wd", cmp.Or(service.WorkingDir, "/"), "--setuid", user[1], "--setgid", user[2],
		"/bufferbridge",
	}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWUTS | syscall.CLONE_NEWPID}
	// The image is built without cgo, and so resolves names with Go's own resolver.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GODEBUG=netdns=go", "BUFFERBRIDGE_TASK_QUEUE=" + e.TaskQueue}
	for variable, value := range service.Environment {
		cmd.Env = append(cmd.Env, variable+"="+value)
	}
	return cmd
}

var libraryPath = regexp.MustCompile(`/\S+`)

// rootOf makes a container's file system. All of it belongs to root, so the container's user can only read.
func (e *engine) rootOf(service composeService) string {
	root := filepath.Join(e.t.TempDir(), "root")
	hosts := "127.0.0.1 localhost\n"
	for name, host := range e.hosts {
		hosts += host.IP + " " + name + "\n"
	}
	e.put(filepath.Join(root, "etc/hosts"), hosts)
	if os.Link(e.Binary, filepath.Join(root, "bufferbridge")) != nil { // It may be on another file system.
		e.put(filepath.Join(root, "bufferbridge"), readText(e.t, e.Binary))
	}
	// This is all that the binary needs of /proc. Temporal's SDK takes a checksum of it.
	require.NoError(e.t, os.MkdirAll(filepath.Join(root, "proc/self"), 0o755))
	require.NoError(e.t, os.Symlink("/bufferbridge", filepath.Join(root, "proc/self/exe")))
	// Unlike the image's binary, the tests' may need the C library. For one that does not, ldd fails.
	needed, _ := exec.Command("ldd", e.Binary).Output()
	for _, library := range libraryPath.FindAllString(string(needed), -1) {
		e.put(filepath.Join(root, library), readText(e.t, library))
	}
	for _, volume := range service.Volumes {
		require.Equal(e.t, "bind", volume.Type)
		e.copyRenamed(volume.Source, filepath.Join(root, volume.Target))
	}
	return root
}

func (e *engine) copyRenamed(from, to string) {
	require.NoError(e.t, fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			e.put(filepath.Join(to, path), e.rename.Replace(readText(e.t, filepath.Join(from, path))))
		}
		return err
	}))
}

func (e *engine) put(path, content string) {
	require.NoError(e.t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(e.t, os.WriteFile(path, []byte(content), 0o755))
}
