//go:build !slim

package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	uiserver "github.com/temporalio/ui-server/v2/server"
	uiconfig "github.com/temporalio/ui-server/v2/server/config"
	uioptions "github.com/temporalio/ui-server/v2/server/server_options"
	"go.temporal.io/server/common/authorization"
	"go.temporal.io/server/common/cluster"
	"go.temporal.io/server/common/config"
	"go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/membership/static"
	"go.temporal.io/server/common/metrics"
	"go.temporal.io/server/common/primitives"
	"go.temporal.io/server/schema/sqlite"
	"go.temporal.io/server/temporal"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/bufferbridge/bufferbridge/internal/datadir"
)

const (
	clusterName = "active"
	// retention is how long an ended workflow is kept, with its history of openings.
	retention = 90 * 24 * time.Hour
)

// StartTemporal starts a Temporal server on SQLite, with its web UI.
func StartTemporal(options TemporalOptions) (Server, error) {
	ports, portsErr := reservePorts(options.Port, options.UIPort, 0, 0, 0)
	if portsErr != nil {
		portsErr = adviseOtherPorts(portsErr)
	}
	// A start that is known to fail makes no new folder, which other commands would take for the real one. If there is a
	// folder, its lock tells more than the ports do.
	if portsErr != nil && !datadir.InUse(options.DataDir) {
		return Server{}, portsErr
	}
	database, unlock, err := openDataDir(options.DataDir)
	if err != nil {
		return Server{}, fmt.Errorf("data folder %s: %w", options.DataDir, err)
	}
	if portsErr != nil {
		unlock()
		return Server{}, portsErr
	}
	frontend, uiPort := ports[0], ports[1]
	server, err := startServer(database, options.Namespace, map[primitives.ServiceName]int{
		primitives.FrontendService: frontend, primitives.HistoryService: ports[2],
		primitives.MatchingService: ports[3], primitives.WorkerService: ports[4],
	})
	if err != nil {
		unlock()
		if errors.Is(err, syscall.EADDRINUSE) { // Another program has taken a port since the check.
			err = adviseOtherPorts(err)
		}
		return Server{}, fmt.Errorf("start the embedded Temporal: %w", err)
	}

	ui := uiserver.NewServer(uioptions.WithConfigProvider(&uiconfig.Config{
		Host: loopback, Port: uiPort, TemporalGRPCAddress: address(frontend), DefaultNamespace: options.Namespace,
		EnableUI: true, HideLogs: true, CORS: uiconfig.CORS{CookieInsecure: true},
	}))
	go func() { _ = ui.Start() }() // The UI server exits the process itself if it cannot listen.

	return Server{Address: address(frontend), UI: "http://" + address(uiPort), Stop: func() {
		ui.Stop()
		_ = server.Stop()
		unlock()
	}}, nil
}

func startServer(database *config.SQL, namespace string, ports map[primitives.ServiceName]int) (temporal.Server, error) {
	ns, err := sqlite.NewNamespaceConfig(clusterName, namespace, false, nil)
	if err != nil {
		return nil, err
	}
	ns.Detail.Config.Retention = durationpb.New(retention)
	if err := sqlite.CreateNamespaces(database, ns); err != nil {
		return nil, err
	}

	frontend := address(ports[primitives.FrontendService])
	settings := &config.Config{
		Persistence: config.Persistence{
			DefaultStore: "sqlite", VisibilityStore: "sqlite", NumHistoryShards: 1,
			DataStores: map[string]config.DataStore{"sqlite": {SQL: database}},
		},
		ClusterMetadata: &cluster.Config{
			FailoverVersionIncrement: 10, MasterClusterName: clusterName, CurrentClusterName: clusterName,
			ClusterInformation: map[string]cluster.ClusterInformation{
				clusterName: {Enabled: true, InitialFailoverVersion: 1, RPCAddress: frontend},
			},
		},
		PublicClient: config.PublicClient{HostPort: frontend},
		Services:     make(map[string]config.Service),
	}
	// With fixed hosts there is no gossip, and no wait for the members of the last run to time out.
	hosts := make(map[primitives.ServiceName]static.Hosts)
	for name, port := range ports {
		settings.Services[string(name)] = config.Service{RPC: config.RPC{GRPCPort: port, BindOnIP: loopback}}
		hosts[name] = static.SingleLocalHost(address(port))
	}
	// This variable is meant for the worker. If the server saw it, the server would export its own spans too, and
	// would refuse to start with any protocol but gRPC.
	restore := hideVariable("OTEL_TRACES_EXPORTER")
	defer restore()
	logger := newFatalLogger()
	server, err := temporal.NewServer(
		temporal.WithConfig(settings),
		temporal.ForServices(temporal.DefaultServices),
		temporal.WithStaticHosts(hosts),
		temporal.WithLogger(logger),
		temporal.WithCustomMetricsHandler(metrics.NoopMetricsHandler),
		temporal.WithAuthorizer(authorization.NewNoopAuthorizer()),
		temporal.WithClaimMapper(func(*config.Config) authorization.ClaimMapper { return authorization.NewNoopClaimMapper() }),
		temporal.WithDynamicConfigClient(dynamicconfig.StaticClient{
			// A single process gains nothing from task queue partitions, and forwarding between them would delay tasks.
			dynamicconfig.MatchingNumTaskqueueReadPartitions.Key():  1,
			dynamicconfig.MatchingNumTaskqueueWritePartitions.Key(): 1,
			// The version check would report to Temporal's makers once a day.
			dynamicconfig.EnableServerVersionCheck.Key(): false,
		}),
	)
	if err := cmp.Or(logger.fatal(), err); err != nil {
		return nil, err
	}
	return server, server.Start()
}

// hideVariable unsets an environment variable until restore is called.
func hideVariable(name string) (restore func()) {
	value, set := os.LookupEnv(name)
	if !set {
		return func() {}
	}
	_ = os.Unsetenv(name)
	return func() { _ = os.Setenv(name, value) }
}
