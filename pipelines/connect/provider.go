package connect

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"streamctl/internal/textfile"
)

// reference is Connect's ${provider:key} or ${provider:path:key}.
var reference = regexp.MustCompile(`\$\{([^}:]*):(?:([^}]*?):)?([^}]*)\}`)

// bareReference would be a variable in a pipeline file, but Connect leaves it alone.
var bareReference = regexp.MustCompile(`\$\{\w+\}`)

// usualProviders are known without a worker file.
var usualProviders = map[string]string{"env": "EnvVarConfigProvider", "file": "FileConfigProvider", "directory": "DirectoryConfigProvider"}

// providers fills in references as Kafka's config providers do.
type providers struct {
	*translation
	// classes has each provider's class by its name.
	classes map[string]string
	// filled counts the bytes that were read or filled in.
	filled int
	files  map[string]*section
}

// fillReferences replaces the references in the worker's and the connectors' values.
func (t *translation) fillReferences(connectors []*section) {
	p := providers{translation: t, classes: maps.Clone(usualProviders), files: map[string]*section{}}
	all := append([]*section{t.worker}, connectors...)
	for _, s := range all {
		t.asked["config.providers"], s.read["config.providers"] = true, true
		for _, name := range s.settings["config.providers"].items() {
			key := "config.providers." + name + ".class"
			s.read[key] = true
			if s.has(key) {
				p.classes[name] = s.settings[key].class()
			}
		}
	}
	for _, s := range all {
		for key, old := range s.settings {
			if bareReference.MatchString(old.raw) {
				t.warn(old, "${NAME} is taken as it stands, as in Connect; write ${env:NAME} for an environment variable")
			}
			s.settings[key] = newSetting(old.Place, key, reference.ReplaceAllStringFunc(old.raw, func(text string) string { return p.fill(old, text) }))
		}
	}
}

// fill leaves text as it is, as Connect does, unless it names a provider.
func (p *providers) fill(in setting, text string) string {
	parts := reference.FindStringSubmatch(text)
	class, known := p.classes[parts[1]]
	if !known {
		p.warn(in, "holds a ${...} that names no provider in config.providers, so it is taken as it stands")
		return text
	}
	value, err := p.provide(class, parts[2], parts[3])
	if p.filled += len(value); p.filled > maxSize {
		err = errors.New("references may stand for at most 4 MiB")
	}
	if err != nil {
		p.fail(in, "%v", err)
		return text
	}
	return value
}

func (p *providers) provide(class, path, key string) (string, error) {
	switch {
	case class == usualProviders["env"]:
		if value, set := p.env.LookupEnv(key); set {
			return value, nil
		}
		return "", fmt.Errorf("the environment variable %s is not set", quoted(key))
	case !slices.Contains([]string{usualProviders["file"], usualProviders["directory"]}, class):
		return "", fmt.Errorf("streamctl cannot run the config provider %s; use ${env:NAME} or ${file:path:key}", quoted(class))
	case path == "":
		return "", errors.New("a reference lacks its path or its key; write ${file:path:key}")
	case class == usualProviders["directory"]:
		data, err := p.env.ReadFile(p.env.Resolve(filepath.Join(path, key)))
		if err != nil {
			return "", err
		}
		text, err := textfile.UTF8.Decode(string(data))
		return strings.TrimRight(text, "\r\n"), err
	default:
		return p.property(path, key)
	}
}

func (p *providers) property(path, key string) (string, error) {
	if p.files[path] == nil {
		data, err := p.env.ReadFile(p.env.Resolve(path))
		if err != nil {
			return "", err
		}
		text, err := File{path, data}.text()
		if err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
		p.filled += len(data)
		p.files[path] = parseProperties(path, text, &p.report)
	}
	if s := p.files[path].settings[key]; s.present {
		return s.raw, nil
	}
	return "", fmt.Errorf("%s has no key %s", path, quoted(key))
}
