// Package scaffold writes a first config.
package scaffold

import (
	"bytes"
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
	Timezone       string
}

//go:embed *.tmpl
var templateFiles embed.FS

// plainName matches the names that are safe in a path and in a command.
var plainName = regexp.MustCompile(`^\w[\w.-]{0,99}$`)

type file struct {
	path string
	text []byte
}

// Write creates the main file, a scheduler's file and their schemas, and returns their paths in that order. If one of
// them exists, it writes nothing.
func Write(mainPath string, choices Choices, catalog config.Catalog) (paths []string, err error) {
	files, err := render(mainPath, choices, catalog)
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		if _, err := os.Lstat(f.path); !errors.Is(err, fs.ErrNotExist) {
			return nil, errors.Join(fmt.Errorf("%s is in the way, and init overwrites nothing: use an empty folder, or name another with -c", f.path), err)
		}
	}
	for _, f := range files {
		if err := f.create(); err != nil {
			return nil, err
		}
		paths = append(paths, f.path)
	}
	return paths, nil
}

func render(mainPath string, choices Choices, catalog config.Catalog) ([]file, error) {
	if !plainName.MatchString(choices.Name) {
		return nil, fmt.Errorf("--name is %q: write up to 100 letters, digits, _, . and -", choices.Name)
	}
	source, errSource := typeWithExample("--source", choices.Source, catalog.SourceTypes)
	target, errTarget := typeWithExample("--target", choices.Target, catalog.TargetTypes)
	if err := errors.Join(errSource, errTarget); err != nil {
		return nil, err
	}
	values := struct {
		Choices
		SourceType, TargetType config.EndType
	}{choices, source, target}

	indent := strings.NewReplacer("\n", "\n  ").Replace
	templates := template.Must(template.New("").Funcs(template.FuncMap{"indent": indent}).ParseFS(templateFiles, "*.tmpl"))
	var main, scheduler bytes.Buffer
	err := errors.Join(templates.ExecuteTemplate(&main, "main.yml.tmpl", values), templates.ExecuteTemplate(&scheduler, "scheduler.yml.tmpl", values))
	folder := filepath.Dir(mainPath)
	return []file{
		{mainPath, main.Bytes()},
		{filepath.Join(folder, "schedulers", choices.Name+".yml"), scheduler.Bytes()},
		{filepath.Join(folder, "schemas", "main.json"), encode(catalog.MainFile().Schema())},
		{filepath.Join(folder, "schemas", "scheduler.json"), encode(catalog.SchedulerFile().Schema())},
	}, err
}

func typeWithExample(flag string, name string, types map[string]config.EndType) (config.EndType, error) {
	if types[name].Example != "" {
		return types[name], nil
	}
	var names []string
	for _, known := range slices.Sorted(maps.Keys(types)) {
		if types[known].Example != "" {
			names = append(names, known)
		}
	}
	return config.EndType{}, fmt.Errorf("%s is %q: write one of %s", flag, name, strings.Join(names, ", "))
}

func encode(schema *jsonschema.Schema) []byte {
	text, _ := json.MarshalIndent(schema, "", "  ") // It is built from constants.
	return append(text, '\n')
}

func (f file) create() error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil { //nolint:gosec // A config holds no secret, and a worker may run as another user.
		return err
	}
	created, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644) //nolint:gosec // As above.
	if err != nil {
		return err
	}
	_, err = created.Write(f.text)
	return errors.Join(err, created.Close())
}
