package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/bufferbridge/bufferbridge/broker"
	"github.com/bufferbridge/bufferbridge/internal/config"
	"github.com/bufferbridge/bufferbridge/internal/control"
	"github.com/bufferbridge/bufferbridge/internal/secret"
	"github.com/bufferbridge/bufferbridge/internal/status/text"
)

// sampleFlags describe a message.
type sampleFlags struct {
	message    broker.Message
	properties []string
	body       string
	flags      *pflag.FlagSet
}

func (s *sampleFlags) addTo(flags *pflag.FlagSet, defaultBody string) {
	s.flags = flags
	flags.StringVar(&s.message.Tag, "tag", "", "the message's tag")
	flags.StringVar(&s.message.OrderKey, "message-group", "", "the message group, which a FIFO topic needs")
	flags.StringArrayVar(&s.message.Keys, "key", nil, "a key of the message; may be repeated")
	flags.StringArrayVar(&s.properties, "property", nil, "NAME=VALUE, a property of the message; may be repeated")
	flags.StringVar(&s.body, "body", "", "the message's body (default: "+defaultBody+")")
}

// sample has a nil Body unless one was given.
func (s *sampleFlags) sample() (broker.Message, error) {
	message := s.message
	for _, property := range s.properties {
		name, value, ok := strings.Cut(property, "=")
		if !ok {
			return message, errors.New("write --property as NAME=VALUE")
		}
		message.Headers = append(message.Headers, broker.Header{Name: name, Value: []byte(value)})
	}
	if s.flags.Changed("body") {
		message.Body = []byte(s.body)
	}
	return message, nil
}

func (a *app) previewCommand() *cobra.Command {
	var flags sampleFlags
	cmd := &cobra.Command{
		Use: "preview NAME", Short: "Print the request that a sample message would become, offline", Args: oneName,
		ValidArgsFunction: a.completeName,
		Long: "Print the request that a sample message would become, and what it takes from the limits. It sends nothing and reads no secret.\n\n" +
			"It fails for a message that would be a dead letter, and says why.",
		RunE: func(cmd *cobra.Command, args []string) error {
			entry, err := a.loadOne(args[0])
			if err != nil {
				return err
			}
			message, err := flags.sample()
			if err == nil && message.Body == nil {
				message.Body, err = readSample(cmd.InOrStdin())
			}
			if err != nil {
				return err
			}
			message.ID = "sample"
			message.Timestamp = time.Now()
			preview, err := control.Preview(a.newClients(secret.Store{}), entry.Scheduler, &message)
			switch {
			case err != nil:
				return err
			case a.json:
				return a.printJSON(preview)
			default:
				return printPreview(a.out, preview)
			}
		},
	}
	flags.addTo(cmd.Flags(), "standard input")
	a.addJSONFlag(cmd)
	return cmd
}

func readSample(from io.Reader) ([]byte, error) {
	body, err := io.ReadAll(io.LimitReader(from, config.LargestRequest+1))
	if len(body) > config.LargestRequest {
		return nil, fmt.Errorf("the sample has over %d bytes", config.LargestRequest)
	}
	return body, err
}

func printPreview(w io.Writer, p control.Previewed) error {
	lines := []string{p.Method + " " + p.URL}
	for _, name := range slices.Sorted(maps.Keys(p.Headers)) {
		lines = append(lines, name+": "+p.Headers[name])
	}
	if p.Body != "" {
		lines = append(append(lines, ""), strings.Split(strings.TrimRight(p.Body, "\r\n"), "\n")...)
	}
	if len(p.Takes) > 0 {
		lines = append(lines, "")
	}
	for _, taken := range p.Takes {
		lines = append(lines, fmt.Sprintf("takes %d of %s", taken.Amount, taken.Limit))
	}
	for i, line := range lines {
		lines[i] = text.Printable(line)
	}
	_, err := fmt.Fprintln(w, strings.Join(lines, "\n"))
	return err
}
