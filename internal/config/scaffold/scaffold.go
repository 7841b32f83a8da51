// Package scaffold writes a first config.
package scaffold

import (
	"bytes"
	"crypto/rand"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/bufferbridge/bufferbridge/internal/config"
)

// Choices are what the user has asked for.
type Choices struct {
	Name           string
	Source, Target string
	// Protocol, unless empty, is for each end whose type has it.
	Protocol string
	// ViaStore has the source feed the store. So does a target that is the store, since something must read that.
	ViaStore bool
	Timezone string
}

// Store is the type of the buffer that needs no server.
const Store = "store"

// SecretsDir returns the folder for the secrets of a main file.
func SecretsDir(mainPath string) string { return filepath.Join(filepath.Dir(mainPath), "secrets") }

// Written has the paths that the user needs to know.
type Written struct {
	Main       string
	Schedulers []string
	// Token is empty unless the config has an ingress.
	Token string
	// FirstScheduler is the name of the one whose buffer the producers publish to.
	FirstScheduler string
}

//go:embed *.tmpl
var templateFiles embed.FS

// plainName matches the names that are safe in a path and in a command.
var plainName = regexp.MustCompile(`^\w[\w.-]{0,99}$`)

type file struct {
	path   string
	text   []byte
	secret bool
}

// Write creates the main file, the schedulers' files, their schemas and any token. If one of them exists, it writes nothing.
func Write(mainPath string, choices Choices, catalog config.Catalog) (Written, error) {
	values, err := valuesFor(choices, catalog)
	if err != nil {
		return Written{}, err
	}
	files, written := values.render(mainPath, catalog)
	for _, f := range files {
		if _, err := os.Lstat(f.path); !errors.Is(err, fs.ErrNotExist) {
			return Written{}, errors.Join(fmt.Errorf("%s is in the way, and init overwrites nothing: use an empty folder, or name another with -c", f.path), err)
		}
	}
	for _, f := range files {
		if err := f.create(); err != nil {
			return Written{}, err
		}
	}
	return written, nil
}

// values are what the templates show.
type values struct {
	Name, Timezone string
	Buffer, Target end
	// Feed is nil unless a broker feeds the Buffer.
	Feed    *end
	Ingress bool
}

type end struct {
	Type string
	config.EndType
}

// useProtocol reports whether the type has an example for the protocol.
func (e *end) useProtocol(protocol string) bool {
	example, found := e.ExampleByProtocol[protocol]
	if found {
		e.Example = example
	}
	return found
}

func unknownProtocol(protocol string, ends ...end) error {
	for _, e := range ends {
		if len(e.ExampleByProtocol) > 0 {
			return fmt.Errorf("--protocol is %q: write one of: %s", protocol, strings.Join(slices.Sorted(maps.Keys(e.ExampleByProtocol)), ", "))
		}
	}
	return errors.New("--protocol is for a --source or a --target that has several, such as rocketmq")
}

func valuesFor(choices Choices, catalog config.Catalog) (values, error) {
	if !plainName.MatchString(choices.Name) {
		return values{}, fmt.Errorf("--name is %q: write up to 100 letters, digits, _, . and -", choices.Name)
	}
	source, errSource := endWithExample("--source", choices.Source, catalog.SourceTypes)
	target, errTarget := endWithExample("--target", choices.Target, catalog.TargetTypes)
	if errSource == nil && errTarget == nil && choices.Protocol != "" {
		sourceHas, targetHas := source.useProtocol(choices.Protocol), target.useProtocol(choices.Protocol)
		if !sourceHas && !targetHas {
			return values{}, unknownProtocol(choices.Protocol, source, target)
		}
	}
	v := values{Name: choices.Name, Timezone: choices.Timezone, Buffer: source, Target: target, Ingress: source.Type == Store}
	if source.Type != Store && (choices.ViaStore || target.Type == Store) {
		v.Feed = &source
		v.Buffer = end{Store, catalog.SourceTypes[Store]}
	}
	return v, errors.Join(errSource, errTarget)
}

func (v values) render(mainPath string, catalog config.Catalog) ([]file, Written) {
	indent := strings.NewReplacer("\n", "\n  ", "SCHEDULER", v.Name).Replace
	templates := template.Must(template.New("").Funcs(template.FuncMap{"indent": indent}).ParseFS(templateFiles, "*.tmpl"))
	filled := func(path, name string) file {
		var text bytes.Buffer
		_ = templates.ExecuteTemplate(&text, name, v) // The tests fill each template with each type.
		return file{path: path, text: text.Bytes()}
	}
	folder := filepath.Dir(mainPath)
	written := Written{Main: mainPath, Schedulers: []string{filepath.Join(folder, "schedulers", v.Name+".yml")}, FirstScheduler: v.Name}
	files := []file{
		filled(mainPath, "main.yml.tmpl"),
		filled(written.Schedulers[0], "scheduler.yml.tmpl"),
		{path: filepath.Join(folder, "schemas", "main.json"), text: encode(catalog.MainFile().Schema())},
		{path: filepath.Join(folder, "schemas", "scheduler.json"), text: encode(catalog.SchedulerFile().Schema())},
	}
	if v.Feed != nil {
		written.FirstScheduler += "-feed"
		written.Schedulers = append(written.Schedulers, filepath.Join(folder, "schedulers", written.FirstScheduler+".yml"))
		files = append(files, filled(written.Schedulers[1], "feed.yml.tmpl"))
	}
	if v.Ingress {
		written.Token = filepath.Join(SecretsDir(mainPath), "ingress-token")
		files = append(files,
			file{path: written.Token, text: []byte(rand.Text() + "\n"), secret: true},
			file{path: filepath.Join(SecretsDir(mainPath), ".gitignore"), text: []byte("*\n"), secret: true})
	}
	return files, written
}

func endWithExample(flag string, name string, types map[string]config.EndType) (end, error) {
	if types[name].Example != "" {
		return end{name, types[name]}, nil
	}
	var names []string
	for _, known := range slices.Sorted(maps.Keys(types)) {
		if types[known].Example != "" {
			names = append(names, known)
		}
	}
	return end{}, fmt.Errorf("%s is %q: write one of %s", flag, name, strings.Join(names, ", "))
}

func encode(schema *jsonschema.Schema) []byte {
	text, _ := json.MarshalIndent(schema, "", "  ") // It is built from constants.
	return append(text, '\n')
}

func (f file) create() error {
	var access fs.FileMode = 0o755 // A config holds no secret, and a worker may run as another user.
	if f.secret {
		access = 0o700
	}
	if err := os.MkdirAll(filepath.Dir(f.path), access); err != nil {
		return err
	}
	created, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, access&0o666)
	if err != nil {
		return err
	}
	_, err = created.Write(f.text)
	return errors.Join(err, created.Close())
}
