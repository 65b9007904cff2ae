import java.util.ArrayList;
import java.util.List;
import org.apache.iotdb.session.subscription.SubscriptionTableSessionBuilder;
import org.apache.iotdb.session.subscription.SubscriptionTreeSessionBuilder;
import org.apache.iotdb.session.subscription.consumer.ConsumeListener;
import org.apache.iotdb.session.subscription.consumer.table.SubscriptionTablePullConsumerBuilder;
import org.apache.iotdb.session.subscription.consumer.tree.SubscriptionTreePullConsumerBuilder;
import org.apache.iotdb.session.subscription.consumer.tree.SubscriptionTreePushConsumerBuilder;
import org.apache.iotdb.session.subscription.payload.SubscriptionMessage;
import org.apache.iotdb.session.subscription.payload.SubscriptionMessageType;
import org.apache.iotdb.session.subscription.payload.SubscriptionRecordHandler.SubscriptionResultSet;

/** The consumers of release 2.0.12. */
public class Current extends Script {
  Object consumer(Request request, ConsumeListener listener) {
    var builder =
        listener != null
            ? new SubscriptionTreePushConsumerBuilder().consumeListener(listener).autoPollTimeoutMs(1000)
            : request.table
                ? new SubscriptionTablePullConsumerBuilder().autoCommit(request.autoCommit)
                : new SubscriptionTreePullConsumerBuilder().autoCommit(request.autoCommit);
    builder.port(request.port).consumerId(request.name).consumerGroupId(request.group);
    builder.fileSaveDir(request.directory).heartbeatIntervalMs(1000).endpointsSyncIntervalMs(5000);
    if (request.frameBytes > 0) builder.thriftMaxFrameSize(request.frameBytes);
    if (builder instanceof SubscriptionTreePushConsumerBuilder push) return push.build();
    if (builder instanceof SubscriptionTablePullConsumerBuilder table) return table.build();
    return ((SubscriptionTreePullConsumerBuilder) builder).build();
  }

  Object session(Request request) {
    try {
      if (request.table) return new SubscriptionTableSessionBuilder().port(request.port).build();
      return new SubscriptionTreeSessionBuilder().port(request.port).build();
    } catch (Exception failure) {
      throw new IllegalStateException(failure);
    }
  }

  Object describe(SubscriptionMessage message) throws Exception {
    var rows = new ArrayList<String>();
    if (message.getMessageType() != SubscriptionMessageType.TS_FILE.getType()) {
      for (var set : message.getResultSets()) {
        var result = (SubscriptionResultSet) set;
        var tablet = result.getTablet();
        String prefix = result.getDatabaseName() == null ? "" : result.getDatabaseName() + ".";
        rows.addAll(rowsOf(prefix, tablet));
      }
      return rows;
    }
    var file = message.getTsFile();
    if (file.getDatabaseName() == null) return rowsOf(file.getFile());
    try (var reader = file.openTableReader()) {
      var result = reader.query("m", List.of("site", "v"), Long.MIN_VALUE, Long.MAX_VALUE);
      while (result.next()) {
        String cells = " site=" + result.getString("site") + " v=" + result.getInt("v");
        rows.add(file.getDatabaseName() + ".m " + result.getLong(1) + cells);
      }
    }
    return rows;
  }
}
