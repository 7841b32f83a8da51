package testenv

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Nginx is a real server in front of an Endpoint.
type Nginx struct {
	Address string
	Kill    func()

	dir string
}

// The user counts only if root starts nginx, whose default of nobody may have no group.
const nginxConfig = `
daemon off;
master_process off;
user root;
pid nginx.pid;
events {}
http {
  client_body_temp_path temp;
  proxy_temp_path temp;
  fastcgi_temp_path temp;
  uwsgi_temp_path temp;
  scgi_temp_path temp;
  log_format answers '$msec $status';
  access_log answers.log answers;
  %[3]s
  upstream endpoint {
    server %[2]s;
    keepalive 64;
  }
  server {
    listen %[1]s;
    %[4]s
    location / {
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_pass http://endpoint;
    }
  }
}
`

// StartNginx puts nginx in front of an endpoint. It answers 429 to what exceeds the rate, with a Retry-After unless
// that is empty.
func StartNginx(tb testing.TB, behind *Endpoint, rate int, retryAfter string) *Nginx {
	tb.Helper()
	zone := fmt.Sprintf("limit_req_zone $server_port zone=all:1m rate=%dr/s;", rate)
	burst := rate / 10
	limit := fmt.Sprintf("limit_req zone=all burst=%d nodelay; limit_req_status 429; add_header Retry-After %q always;", burst, retryAfter)
	n := &Nginx{Address: FreeAddress(tb), dir: tb.TempDir()}
	n.configure(tb, behind, n.Address, zone, limit)
	return n
}

// StartHTTP2Nginx puts nginx in front of an endpoint, with TLS. It ends each connection after so many requests, with a
// GOAWAY. The result trusts its certificate.
func StartHTTP2Nginx(tb testing.TB, behind *Endpoint, requestsEach int) (*Nginx, *tls.Config) {
	tb.Helper()
	id := NewIdentity(tb, "nginx")
	n := &Nginx{Address: FreeAddress(tb), dir: tb.TempDir()}
	server := fmt.Sprintf("http2 on; ssl_certificate %q; ssl_certificate_key %q; keepalive_requests %d;", id.CertPath, id.KeyPath, requestsEach)
	n.configure(tb, behind, n.Address+" ssl", "", server)
	trusted := x509.NewCertPool()
	trusted.AddCert(id.pair.Leaf)
	return n, &tls.Config{RootCAs: trusted, ServerName: "nginx"}
}

// configure starts nginx with further directives for its http and server blocks.
func (n *Nginx) configure(tb testing.TB, behind *Endpoint, listen, inHTTP, inServer string) {
	tb.Helper()
	config := fmt.Sprintf(nginxConfig, listen, behind.Address, inHTTP, inServer)
	require.NoError(tb, os.WriteFile(filepath.Join(n.dir, "nginx.conf"), []byte(config), 0o600))
	n.Start(tb)
	behind.Front = n.Address
}

// Start starts the server again after Kill.
func (n *Nginx) Start(tb testing.TB) {
	tb.Helper()
	n.Kill = Start(tb, Need(tb, "TEST_NGINX"), "-p", n.dir, "-c", "nginx.conf", "-e", os.DevNull)
	Eventually(tb, "nginx listens", func() bool { return Listening(n.Address) })
}

// Answers counts nginx's answers by their status code, for so long from its first.
func (n *Nginx) Answers(tb testing.TB, lasting time.Duration) map[int]int {
	tb.Helper()
	log, err := os.ReadFile(filepath.Join(n.dir, "answers.log"))
	require.NoError(tb, err)
	answers := make(map[int]int)
	var first float64
	for line := range strings.Lines(string(log)) {
		var (
			seconds float64
			status  int
		)
		_, err := fmt.Sscan(line, &seconds, &status)
		require.NoError(tb, err)
		if first == 0 {
			first = seconds
		}
		if seconds-first < lasting.Seconds() {
			answers[status]++
		}
	}
	return answers
}
