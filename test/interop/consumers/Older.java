import java.util.ArrayList;
import org.apache.iotdb.session.subscription.SubscriptionSession;
import org.apache.iotdb.session.subscription.consumer.ConsumeListener;
import org.apache.iotdb.session.subscription.consumer.SubscriptionPullConsumer;
import org.apache.iotdb.session.subscription.consumer.SubscriptionPushConsumer;
import org.apache.iotdb.session.subscription.payload.SubscriptionMessage;
import org.apache.iotdb.session.subscription.payload.SubscriptionMessageType;

/** The consumers of release 2.0.1-beta. */
public class Older extends Script {
  Object consumer(Request request, ConsumeListener listener) {
    var builder =
        listener != null
            ? new SubscriptionPushConsumer.Builder().consumeListener(listener).autoPollTimeoutMs(1000)
            : new SubscriptionPullConsumer.Builder().autoCommit(request.autoCommit);
    builder.port(request.port).consumerId(request.name);
    if (request.group != null) builder.consumerGroupId(request.group);
    builder.fileSaveDir(request.directory).heartbeatIntervalMs(1000).endpointsSyncIntervalMs(5000);
    if (request.frameBytes > 0) builder.thriftMaxFrameSize(request.frameBytes);
    return listener != null ? builder.buildPushConsumer() : builder.buildPullConsumer();
  }

  Object session(Request request) {
    return new SubscriptionSession("127.0.0.1", request.port);
  }

  Object describe(SubscriptionMessage message) throws Exception {
    if (message.getMessageType() == SubscriptionMessageType.TS_FILE_HANDLER.getType())
      return rowsOf(message.getTsFileHandler().getFile());
    var rows = new ArrayList<String>();
    for (var set : message.getSessionDataSetsHandler()) {
      var tablet = set.getTablet();
      rows.addAll(rowsOf("", tablet));
    }
    return rows;
  }
}
