package cli

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bufferbridge/bufferbridge/internal/config/load"
	"github.com/bufferbridge/bufferbridge/internal/ingress"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/server"
)

func ingressFlags(listener *ingress.Listener) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.StringVar(&listener.Address, "ingress-address", ingress.DefaultAddress, "take messages over HTTP at this host:port; port 0 picks one")
	flags.StringVar(&listener.CertFile, "ingress-cert", "", "PEM file of a certificate, with which the ingress serves TLS")
	flags.StringVar(&listener.KeyFile, "ingress-key", "", "PEM file of that certificate's key")
	markSettings(flags)
	return flags
}

func (a *app) ingressCommand() *cobra.Command {
	var (
		listener ingress.Listener
		secrets  secret.Store
		options  = server.Options{WithoutTemporal: true}
	)
	cmd := &cobra.Command{
		Use: "ingress", Short: "Take messages over HTTP for the schedulers that have an ingress", Args: cobra.NoArgs,
		Long: "Take messages over HTTP for the schedulers that have an ingress.\n\n" +
			"It follows the config files, and needs no Temporal. Any number can run at once. `run` includes one.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			loader, err := a.loader()
			if err != nil {
				return err
			}
			options.Clients = a.newClients(secrets)
			defer options.Clients.Close()
			options.Log = a.log
			e, err := server.Start(options)
			if err != nil {
				return err
			}
			defer e.Close()
			served, err := a.startIngress(e, listener, loader, secrets)
			if err != nil {
				return err
			}
			defer served.Stop()
			<-cmd.Context().Done()
			return nil
		},
	}
	settings := ingressFlags(&listener)
	settings.StringVar(&options.Address, "http-address", "", "serve /metrics, /healthz and /readyz at this host:port, without authentication")
	markSettings(settings)
	cmd.Flags().AddFlagSet(settings)
	cmd.Flags().AddFlagSet(secretsFlags(&secrets))
	return cmd
}

func (a *app) startIngress(e *server.Server, listener ingress.Listener, loader load.Loader, secrets secret.Store) (*ingress.Server, error) {
	loader.Sources = nil // The ingress applies no rules, and must not wait for their source.
	set, err := loadToWatch(loader)
	if err != nil {
		return nil, err
	}
	return ingress.Start(ingress.Options{Clients: e.Clients, Secrets: secrets, Observe: e.WatchIngress(), Log: a.log}, listener, loader, set)
}
