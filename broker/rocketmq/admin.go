package rocketmq

import (
	"context"

	"github.com/bufferbridge/bufferbridge/broker/rocketmq/internal/remoting"
	"github.com/bufferbridge/bufferbridge/internal/secret"
)

// errNoTopic matches any error caused by a missing topic, whether it comes from the proxy or from the name server.
var errNoTopic = remoting.ErrNoTopic

// Waiting returns how many messages are waiting for the group. Messages in flight are counted only if the group is
// orderly. It does not need the source to be open.
func (s *Source) Waiting(ctx context.Context) (int64, error) {
	return s.admin().Waiting(ctx, s.options.Topic, s.options.Group)
}

func (s *Source) admin() remoting.Cluster {
	return s.pool.cluster(s.options.Endpoint, s.options.AdminAddress)
}

func (p *Pool) cluster(e Endpoint, adminAddress string) remoting.Cluster {
	return remoting.Cluster{
		Client: &p.admin, AccessKey: e.AccessKey, SecretKey: e.SecretKey,
		NameServers: adminAddress, TLS: remoting.TLS{Enabled: e.UseAdminTLS, PEM: secret.PEM(e.AdminTLS)}, AllowPlaintext: e.AdminPlaintext,
		Proxy: e.Address, Namespace: e.Namespace, ProxyTLS: remoting.TLS{Enabled: e.UseTLS, PEM: secret.PEM(e.TLS)},
	}
}
