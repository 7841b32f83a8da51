package ingress

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/bufferbridge/bufferbridge/internal/config/load"
)

// DefaultAddress is where the ingress listens unless an address is given.
const DefaultAddress = "127.0.0.1:8235"

// Limits on clients.
const (
	headerTimeout   = 10 * time.Second
	readTimeout     = 30 * time.Second
	idleTimeout     = 2 * time.Minute
	mostHeaderBytes = 32 << 10
	// Further connections wait until one closes.
	mostConnections = 4096
)

// Listener says where to serve.
type Listener struct {
	Address string
	// CertFile and KeyFile are both set for TLS.
	CertFile, KeyFile string
	// OnlyIfNeeded puts off listening until a scheduler has an ingress.
	OnlyIfNeeded bool
}

// Server is an ingress that follows the config's files.
type Server struct {
	ingress  *Ingress
	listener Listener
	// http and url are unset until it listens.
	http *http.Server
	url  string

	stopFollowing context.CancelFunc
	following     sync.WaitGroup
}

// Start serves the schedulers of a set, and those of each later version of its files, until Stop is called.
func Start(options Options, listener Listener, loader load.Loader, set *load.Set) (*Server, error) {
	s := &Server{ingress: New(options), listener: listener}
	if needed := s.ingress.Update(set); needed || !listener.OnlyIfNeeded {
		if err := s.listen(); err != nil {
			return nil, err
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stopFollowing = stop
	s.following.Go(func() { s.follow(ctx, loader.Follow(set)) })
	return s, nil
}

// URL is that of the listener that Start has opened.
func (s *Server) URL() string { return s.url }

func (s *Server) follow(ctx context.Context, files *load.Follower) {
	var needed bool
	for ticks := time.Tick(load.PollPeriod); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if set := files.Poll(); set != nil {
			needed = s.ingress.Update(set)
			s.logErrors(set)
		}
		if !needed || s.http != nil {
			continue
		}
		if err := s.listen(); err != nil {
			s.ingress.Log.Error("cannot serve the ingress; trying again", "error", err)
		}
	}
}

// logErrors is silent under `run`, whose watcher logs the same.
func (s *Server) logErrors(set *load.Set) {
	if errs := set.Problems.Errors(); len(errs) > 0 && !s.listener.OnlyIfNeeded {
		s.ingress.Log.Error("config refused; what runs is left as it is", "problem", errs[0].String())
	}
}

func (s *Server) listen() error {
	server := &http.Server{
		Handler: s.ingress, ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, IdleTimeout: idleTimeout,
		WriteTimeout: readTimeout + 2*bufferTimeout, MaxHeaderBytes: mostHeaderBytes,
		ErrorLog: slog.NewLogLogger(s.ingress.Log.Handler(), slog.LevelDebug),
	}
	scheme, serve := "http", server.Serve
	if s.listener.CertFile != "" || s.listener.KeyFile != "" {
		certificate := &certificate{Listener: s.listener}
		if _, err := certificate.get(nil); err != nil {
			return fmt.Errorf("--ingress-cert and --ingress-key must be the PEM files of a certificate and its key: %w", err)
		}
		server.TLSConfig = &tls.Config{GetCertificate: certificate.get, MinVersion: tls.VersionTLS12}
		scheme, serve = "https", func(l net.Listener) error { return server.ServeTLS(l, "", "") }
	}
	listener, err := net.Listen("tcp", s.listener.Address)
	if err != nil || s.listener.Address == "" {
		return errors.Join(fmt.Errorf("--ingress-address must be a free host:port, such as %s; port 0 picks one", DefaultAddress), err)
	}
	go func() { _ = serve(netutil.LimitListener(listener, mostConnections)) }()
	s.http = server
	s.url = scheme + "://" + listener.Addr().String()
	s.ingress.Log.Info("serving the ingress", "url", s.url)
	return nil
}

// Stop answers the requests that have begun, and refuses new ones.
func (s *Server) Stop() {
	s.stopFollowing()
	s.following.Wait()
	if s.http != nil {
		ctx, cancel := context.WithTimeout(context.Background(), bufferTimeout)
		defer cancel()
		_ = s.http.Shutdown(ctx) // Close cuts off the clients that are too slow for it.
		_ = s.http.Close()
	}
	s.ingress.Close()
}

// certificate reads its files again now and then, so that renewing it needs no restart.
type certificate struct {
	Listener

	mu     sync.Mutex
	loaded *tls.Certificate
	readAt time.Time
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) < rotationCheck {
		return c.loaded, nil
	}
	c.readAt = time.Now()
	pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	switch {
	case err == nil:
		c.loaded = &pair
	case c.loaded == nil:
		return nil, err
	}
	return c.loaded, nil // After an error, one of the two files may have been replaced before the other.
}
