package connect

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/charmap"

	"streamctl/engine/config"
	"streamctl/internal/textfile"
)

// maxSize is that of a pipeline file.
const maxSize = 4 << 20

// File is a Connect file that has been read.
type File struct {
	Path string
	Data []byte
}

var (
	pipelineSection = regexp.MustCompile(`(?m)^(sources|sinks)\s*:|[{,]\s*"?(sources|sinks)"?\s*:\s*\{`)
	connectKey      = regexp.MustCompile(`(?m)(^|")[ \t]*(connector\.class|bootstrap\.servers|target\.base\.path|(ml|synxdb|hoodie)\.[\w.]+)"?[ \t]*[=:]`)
)

// IsConnect tells a Connect file from a pipeline file: by its extension, or else by its keys.
func (f File) IsConnect() bool {
	text, err := f.text()
	switch extension := strings.ToLower(filepath.Ext(f.Path)); {
	case extension == ".properties":
		return true
	case extension == ".yaml", extension == ".yml", pipelineSection.MatchString(text):
		return false
	default:
		return extension == ".json" || err == nil && connectKey.MatchString(text)
	}
}

func (f File) isJSON(text string) bool {
	text = strings.TrimLeft(text, jsonBlanks)
	return strings.HasPrefix(text, "{") || strings.HasPrefix(text, "[") || strings.EqualFold(filepath.Ext(f.Path), ".json")
}

// text reads properties that are not Unicode as Latin-1, which is how Connect reads them all.
func (f File) text() (string, error) {
	text, err := textfile.Decode(f.Data)
	isMarked := bytes.HasPrefix(f.Data, []byte("\uFEFF")) || bytes.IndexByte(f.Data, 0) >= 0
	if err != nil && !isMarked && !f.isJSON(string(f.Data)) {
		text, err = charmap.ISO8859_1.NewDecoder().Bytes(f.Data)
	}
	return string(text), err
}

func (f File) parse(r *report) []*section {
	at := setting{Place: Place{f.Path, config.Start}}
	if len(f.Data) > maxSize {
		r.fail(at, "a Connect file may hold at most 4 MiB")
		return nil
	}
	text, err := f.text()
	if bad, is := errors.AsType[*textfile.EncodingError](err); is {
		at.Position = config.Position{Line: bad.Line, Column: bad.Column}
	}
	switch {
	case err != nil:
		r.fail(at, "%v", err)
		return nil
	case strings.TrimSpace(text) == "" && f.isJSON(text):
		r.fail(at, "the file is empty")
		return nil
	case f.isJSON(text):
		return parseJSON(f.Path, text, r)
	default:
		return []*section{parseProperties(f.Path, text, r)}
	}
}
