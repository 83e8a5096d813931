package table

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// plainGenerator matches the key generators that take the values of fields as they are, by class and by type.
var plainGenerator = regexp.MustCompile(`^(org\.apache\.hudi\.keygen\.(Simple|Complex|Nonpartitioned)(Avro)?KeyGenerator|(SIMPLE|COMPLEX|NON_PARTITION)(_AVRO)?)$`)

// customGenerator matches the one that does so unless a field is marked as a time.
var customGenerator = regexp.MustCompile(`^(org\.apache\.hudi\.keygen\.Custom(Avro)?KeyGenerator|CUSTOM(_AVRO)?)$`)

// refusal says why a table with such properties cannot be written.
func (s settings) refusal() error {
	switch {
	case s.get(keyVersion) != "6":
		return fmt.Errorf("it has table version %q, and streamctl writes only version 6 (Hudi 0.14 and 0.15); write to a new table", s.get(keyVersion))
	case !s.isOneOf(keyType, "", typeCopyOnWrite, typeMergeOnRead):
		return fmt.Errorf("it has the unknown type %q; write to a new table", s.get(keyType))
	case !s.isOneOf(keyLayout, "", "1"):
		return fmt.Errorf("its timeline has layout %q, and streamctl writes only layout 1; write to a new table", s.get(keyLayout))
	case s.get("hoodie.table.metadata.partitions", "hoodie.table.metadata.partitions.inflight") != "":
		return errors.New("it has a metadata table, whose index of files would hide new ones from readers; delete that with Hudi, by writing once with hoodie.metadata.enable=false")
	case s.get("hoodie.table.secondary.indexes.metadata") != "":
		return errors.New("it has secondary indexes, which would lack new rows; drop them with Hudi")
	case !s.isOneOf(keyBaseFormat, "", "PARQUET"), !s.isOneOf("hoodie.table.ro.file.format", "", "PARQUET"), s.isTrue("hoodie.table.multiple.base.file.formats.enable"):
		return errors.New("its base files are not Parquet; write to a new table")
	case !s.isOneOf(keyMetaFields, "", "true"):
		return fmt.Errorf("its rows have no meta columns (%s); write to a new table", keyMetaFields)
	case s.isTrue(keyDropColumns):
		return fmt.Errorf("its files leave out the partition columns (%s); write to a new table", keyDropColumns)
	case s.isTrue("hoodie.table.cdc.enabled"):
		return errors.New("it keeps a log of changes (hoodie.table.cdc.enabled), which streamctl does not write; write to a new table")
	case s.get("hoodie.bootstrap.base.path") != "":
		return errors.New("its rows lie in another folder (hoodie.bootstrap.base.path); write to a new table")
	case s.isOneOf("hoodie.index.type", "BUCKET"):
		return errors.New("it has another writer's bucket index (hoodie.index.type), which appended files would break; write to a new table")
	default:
		return s.generatorRefusal()
	}
}

// generatorRefusal cannot let a timestamp key generator pass: a table records neither the unit of its field nor, by default, its zone.
func (s settings) generatorRefusal() error {
	generator, partitions := s.get(keyKeyGenerator, "hoodie.table.keygenerator.type"), s.list(keyPartitions)
	switch {
	case plainGenerator.MatchString(generator):
		return nil
	case strings.Contains(generator, "Timestamp"), slices.ContainsFunc(partitions, func(field string) bool { return strings.HasSuffix(strings.ToLower(field), ":timestamp") }),
		len(partitions) > 0 && s.get("hoodie.keygen.timebased.output.dateformat", "hoodie.deltastreamer.keygen.timebased.output.dateformat") != "":
		return errors.New("its folders are named by a timestamp key generator, whose unit and time zone the table does not record; " +
			"write to a new table, with partition_by naming a column that map computes")
	case generator == "", customGenerator.MatchString(generator):
		return nil
	default:
		return fmt.Errorf("its keys and folders are made by %s, which streamctl cannot follow; write to a new table", generator)
	}
}
