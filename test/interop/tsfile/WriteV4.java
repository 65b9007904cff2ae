import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.tsfile.enums.ColumnCategory;
import org.apache.tsfile.file.metadata.TableSchema;
import org.apache.tsfile.read.common.Path;
import org.apache.tsfile.write.TsFileWriter;
import org.apache.tsfile.write.record.Tablet;
import org.apache.tsfile.write.schema.IMeasurementSchema;
import org.apache.tsfile.write.schema.MeasurementSchema;

/** Writes format version 4, in both models, with the 2.x library. */
class WriteV4 extends Plan {
  public static void main(String[] args) throws Exception {
    new WriteV4().run();
  }

  private static List<ColumnCategory> categories(Batch batch) {
    return IntStream.range(0, batch.columns().size())
        .mapToObj(column -> column < batch.tags() ? ColumnCategory.TAG : ColumnCategory.FIELD)
        .toList();
  }

  @Override
  void register(TsFileWriter writer, Batch batch) throws Exception {
    List<IMeasurementSchema> columns = new ArrayList<>(batch.columns());
    switch (batch.kind()) {
      case "table" -> writer.registerTableSchema(new TableSchema(batch.target(), columns, categories(batch)));
      case "aligned" -> writer.registerAlignedTimeseries(new Path(batch.target()), columns);
      default -> writer.registerTimeseries(new Path(batch.target()), columns);
    }
  }

  @Override
  void write(TsFileWriter writer, Batch batch) throws Exception {
    int rows = batch.rows().size();
    if (batch.kind().equals("table")) {
      var types = batch.columns().stream().map(MeasurementSchema::getType).toList();
      writer.writeTable(batch.fill(new Tablet(batch.target(), batch.names(), types, categories(batch), rows)));
      return;
    }
    Tablet tablet = batch.fill(new Tablet(batch.target(), new ArrayList<>(batch.columns()), rows));
    if (batch.kind().equals("aligned")) writer.writeAligned(tablet);
    else writer.writeTree(tablet);
  }

  @Override
  void flush(TsFileWriter writer) throws Exception {
    writer.flush();
  }
}
